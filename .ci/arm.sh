# The NEON kernels: cross-compiled, and run by Debian's arm64 Python under qemu-user. On Arm, `make test` has run them.
[ "$(uname -m)" != aarch64 ] || exit 0
. .ci/stage.bash
. /etc/os-release
root=$WORK/arm64
[ -d "$root" ] || mmdebstrap --quiet --variant=extract --architectures=arm64 --include=python3,libpython3-dev,libstdc++6 \
  "$VERSION_CODENAME" "$root"
version=$(readlink "$root/usr/bin/python3" | sed s/python//)
[ -d "$root/site" ] || pip install -q --target "$root/site" --python-version "$version" --only-binary :all: \
  --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 ml-dtypes numpy pydantic pytest
stage arm -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
  -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
  -DPython_INCLUDE_DIR="$root/usr/include/python$version" -DPython_NumPy_INCLUDE_DIR="$root/site/numpy/_core/include" \
  -DCMAKE_C_FLAGS="-idirafter $root/usr/include"
place arm compiled poolhouse/_kernels
emulated() { PYTHONPATH=$WORK/arm:$root/site qemu-aarch64 -cpu cortex-a72 -L "$root" "$root/usr/bin/python3" "$@"; }
emulated -c 'from poolhouse._kernels import instruction_set; assert instruction_set().name == "neon"'
tests() {
  POOLHOUSE_TEST_CASES=300 emulated -m pytest -q -m '' -p no:cacheprovider tests/core/test_{kernels,global_sums,backward,gathering,weighing}.py -k "$1"
}
# In two halves, side by side. Random and large windows spend their time in Python, and are left to the other steps.
tests "test_random_layers or (test_gathering and not test_random_windows) or test_random_gradients" &
tests "(test_kernels and not test_random_layers and not under_a_large_window) or test_random_global_averages or test_random_shares or same_bits_in_any"
wait $!
