#!/usr/bin/env bash
# Runs every recipe briefly, then the tests and the benchmarks on a GPU, with made-up data. Arguments go to bench.py.
set -uo pipefail
cd "$(dirname "$0")/.."
python="${PYTHON:-python3}"
out=runs/bench-gpu
mkdir -p "$out"
# Several processes share the card, so none may take all of its memory.
export XLA_PYTHON_CLIENT_PREALLOCATE=false TF_FORCE_GPU_ALLOW_GROWTH=true
# XLA would compile and time many Triton kernels for each product, which keeps every core busy.
export XLA_FLAGS="${XLA_FLAGS---xla_gpu_enable_triton_gemm=false}"

backends=()
for backend in jax tensorflow torch; do
    device=$(KERAS_BACKEND=$backend "$python" -c \
        'import keras_attn; print(keras_attn.backend.device_name())' 2>/dev/null) || device=nothing
    echo "$backend runs on $device"
    [[ $device == CPU || $device == nothing ]] || backends+=("$backend")
done
if [ ${#backends[@]} = 0 ]; then
    echo "error: No backend sees a GPU." >&2
    exit 2
fi

# Crashes are looked for first. The rest runs either way, since time on a card is short.
status=0 jobs=()
"$python" benchmarks/gpu_check.py --backends "${backends[@]}" --out "$out" || status=1

# Compiling for a GPU is slow, so a backend that compiles runs the tests that depend on the device.
for backend in "${backends[@]}"; do
    chosen=(-m 'not once' tests/test_accelerators.py tests/layers/test_{fast_paths,masks}.py)
    chosen+=(tests/models/test_som_training.py tests/test_gpu_conditions.py)
    [ "$backend" = torch ] && chosen=(-m 'not (once and slow)')
    KERAS_BACKEND=$backend OMP_NUM_THREADS=1 "$python" -m pytest -q --dist worksteal \
        -n $((($(nproc) + ${#backends[@]} - 1) / ${#backends[@]})) "${chosen[@]}" \
        >"$out/tests-$backend.log" 2>&1 &
    jobs+=($!)
done
for job in "${jobs[@]}"; do wait "$job" || status=1; done
tail -n 1 "$out"/tests-*.log

"$python" benchmarks/bench.py --generated --out "$out" --backends "${backends[@]}" \
    --only translator map multi-head concat gan "$@" || status=1
echo "The checks and the benchmarks took $SECONDS seconds."
exit $status
