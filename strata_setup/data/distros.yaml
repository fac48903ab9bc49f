# Commands that we print and never run, by the distro's ID or ID_LIKE in os-release.
debian:
  rocm: sudo apt install librocblas-dev libhipblas-dev libhipblaslt-dev libamdhip64-dev hipcc rocminfo
  driver: sudo apt install firmware-amd-graphics && sudo modprobe amdgpu
ubuntu:
  rocm: add AMD's ROCm repository (rocm.docs.amd.com), then run sudo apt install amdrocm-core-sdk
  driver: sudo apt install linux-firmware linux-generic && sudo modprobe amdgpu
fedora:
  rocm: sudo dnf install rocm-hip-devel rocblas-devel hipblas-devel hipblaslt-devel rocminfo
  driver: sudo dnf install amd-gpu-firmware && sudo modprobe amdgpu
rhel:
  rocm: add AMD's ROCm repository (rocm.docs.amd.com), then run sudo dnf install amdrocm-core-sdk
  driver: sudo dnf install linux-firmware && sudo modprobe amdgpu
arch:
  rocm: sudo pacman -S rocm-hip-sdk hipblaslt
  driver: sudo pacman -S linux-firmware && sudo modprobe amdgpu
nixos:
  rocm: add rocmPackages.clr, rocmPackages.rocblas and rocmPackages.hipblaslt, and give --rocm-path
  driver: add "amdgpu" to boot.initrd.kernelModules
windows:
  rocm: install Strata's packaged engine, which brings its own ROCm, or AMD's HIP SDK
  driver: install AMD's Adrenalin driver
other:
  rocm: install ROCm 7 or newer (rocm.docs.amd.com), or give --rocm-path
  driver: sudo modprobe amdgpu
