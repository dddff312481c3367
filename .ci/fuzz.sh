# The body decoders under atheris, with coverage and AddressSanitizer in the compiled scanner. FUZZ_RUNS sets how many.
folder=$WORK/fuzzed
rm -rf "$folder"
mkdir -p "$folder"
cp -r service/poolhouse_service "$folder"
wire=$folder/poolhouse_service/_wire
rm -f "$wire"/*.so
cython -3 -X boundscheck=False,wraparound=False,cdivision=True "$wire/scanner.pyx"
clang -shared -fPIC -O1 -g -fwrapv -fsanitize=address,fuzzer-no-link "$wire/scanner.c" -o "$wire/scanner.so" \
  -I"$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')"
LD_PRELOAD=$(python -c 'import atheris; print(atheris.path())')/asan_with_fuzzer.so ASAN_OPTIONS=detect_leaks=0 PYTHONPATH=$folder \
  python -m tests.fuzz.decoders -runs="${FUZZ_RUNS:-200000}" -seed=1 -max_len=600 -artifact_prefix="$WORK/" 2>&1 | tail -n 25
