# The kernels' tests under AddressSanitizer and UBSan. This is also the build with clang.
. .ci/stage.bash
stage sanitized -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++ -DPOOLHOUSE_SANITIZE=address,undefined
place sanitized compiled poolhouse/_kernels
tests() {
  LD_PRELOAD=$(clang -print-file-name="libclang_rt.asan-$(uname -m).so") ASAN_OPTIONS=detect_leaks=0 PYTHONPATH=$WORK/sanitized \
    python -m pytest -q -n 2 "$@"
}
tests -m '' tests/core/test_{kernels,global_sums,backward,gathering,weighing,downsample,arrays,accuracy}.py
tests tests/core/porting # without their sweeps, which spend their time in Python
