# Print NAME=VERSION lines for the software that is in sight. It needs only a POSIX shell.
# Arguments: the interpreter to ask, and the program whose libraries matter.
say() { if [ -n "$2" ]; then printf '%s=%s\n' "$1" "$2"; fi; }
exec 2>/dev/null

say system "$( (. /etc/os-release && echo "$PRETTY_NAME") || uname -s)"
say "C library" "$(getconf GNU_LIBC_VERSION)"
say "NVIDIA driver" "$(cat /sys/module/nvidia/version)"
say "AMD driver" "$(cat /sys/module/amdgpu/version)"
say "CUDA toolkit" "$(nvcc --version | sed -n 's/.*, V//p')"
say ROCm "$(cat "${ROCM_PATH:-/opt/rocm}/.info/version")"
say CMSSW "$CMSSW_VERSION"

ldd "$(command -v "$2")" | grep -E 'lib(cu|nccl|nv|amd|hip|hsa|roc|rccl|MIOpen|mpi|tbb|mkl)' |
  grep -vE 'lib(curl|cups|curses)' |
  while read -r name _ path _; do
    if [ "$path" = not ]; then path="not found"; else path=$(readlink -f "$path"); fi
    say "${name%%.so*}" "$path"
  done

"$1" -c '
import importlib.metadata, importlib.util, os, platform, re, runpy

print("python=" + platform.python_version())
wanted = r"(torch|triton|jax|tensorflow|paddle|cupy|numpy|numba|nvidia-(cu|nccl)|rocm|mpi4py)"
for package in reversed(list(importlib.metadata.distributions())):
    if re.match(wanted, (package.metadata["Name"] or "").lower().replace("_", "-")):
        print(package.metadata["Name"] + "=" + package.version)
# Importing PyTorch takes seconds, and this one file of it says what it was built for.
torch = importlib.util.find_spec("torch")
built = runpy.run_path(os.path.join(os.path.dirname(torch.origin), "version.py"))
for name, key in (("torch", "__version__"), ("CUDA of torch", "cuda"), ("ROCm of torch", "hip")):
    if built.get(key):
        print(name + "=" + built[key])
'
exit 0
