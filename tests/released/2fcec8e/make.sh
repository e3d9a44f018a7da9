# The commands with which commit 2fcec8e wrote reports/ and pages.txt. Those files are released: never write them again.
cases() { printf -- '--case=%s ' "$@"; }
few=$(cases Neg/13/f32-static Sub/14/f32-static Sub/14/f32-symbolic Sub/14/f32-static-invalid-dims Exp/13/f32-static)
more=$(cases Add/14/i64-static-allconst-past53 ReduceMin/18/f32-static-empty_set Constant/13/f32-static-empty \
    Cast/13/f32-static-T2_str ArrayFeatureExtractor/1/str-static Constant/13/i64-static-ints \
    Add/14/f32-static-invalid-dims ArgMax/13/f32-static-invalid-axis BatchNormalization/15/f32-static-rank1 \
    Bernoulli/15/f32-static-certain-rank0 AffineGrid/20/f32-distinct-fromshape)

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
rm -r reports/pages reports/junit reports/support reports/index.html reports/summary.md reports/badge.svg
grep -rl "$PWD" reports | xargs sed -i "s|$PWD|/project|"
