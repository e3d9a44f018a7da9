# The commands with which version 0.1.0 wrote reports/ and pages.txt. Those files are released: never write them again.
cases() { printf -- '--case=%s ' "$@"; }
few=$(cases Neg/13/f32-static Sub/14/f32-static Sub/14/f32-symbolic Sub/14/f32-static-invalid-dims Exp/13/f32-static)
more=$(cases ArgMax/13/f32-static-invalid-axis ArgMin/13/f32-static-invalid-axis Div/14/f32-static-invalid-dims \
    OneHot/11/f32-static GlobalLpPool/2/f32-static Hardmax/13/f32-symbolic SequenceConstruct/11/f32-static \
    StringNormalizer/10/str-static StringConcat/20/str-static StringSplit/20/str-static RegexFullMatch/20/str-static \
    models/function/plain-static-opset18 regressions/concat/concat-axis_high-static \
    regressions/loop-sequence/filled-trips0-concatenated-runtime_count)

onnx-conformance run -n1 $few --importer=onnxruntime --importer=mine=adapters.py:LastNight
onnx-conformance report
onnx-conformance run -n1 $few --importer=onnxruntime --importer=mine=adapters.py:Tonight
onnx-conformance run -n1 $few $more --env=linux --importer=tvm --importer=openvino --importer=opencv --importer=tract
onnx-conformance baseline reports/runs/local
onnx-conformance baseline reports/runs/linux
onnx-conformance report
onnx-conformance check model.onnxtxt --importer=onnxruntime --importer=mine=adapters.py:Tonight
onnx-conformance fuzz --importer=mine=adapters.py:Tonight --seed=1 --graphs=8

(cd reports && ls pages/*.html) >pages.txt
rm -r reports/pages reports/junit reports/index.html reports/summary.md reports/badge.svg
grep -rl "$PWD" reports | xargs sed -i "s|$PWD|/project|"
