# Commands that we print and never run, by the distro's ID or ID_LIKE in os-release.
debian:  # no numbered release has hipBLASLt yet
  rocm: let Strata's own setup fetch ROCm into its .venv, or add AMD's ROCm repository (rocm.docs.amd.com),
    then run sudo apt install amdrocm-core-sdk
  driver: sudo apt install firmware-amd-graphics && sudo modprobe amdgpu
debian unnumbered:  # testing and sid have the same os-release
  rocm: with sid in apt's sources, run sudo apt install -t sid librocblas-dev libhipblas-dev libhipblaslt-dev
    libamdhip64-dev hipcc rocminfo
ubuntu:
  rocm: add AMD's ROCm repository (rocm.docs.amd.com), then run sudo apt install amdrocm-core-sdk
  driver: sudo apt install linux-firmware linux-generic && sudo modprobe amdgpu
fedora:
  rocm: sudo dnf install rocm-hip-devel rocblas-devel hipblas-devel hipblaslt-devel rocminfo
  driver: sudo dnf install amd-gpu-firmware && sudo modprobe amdgpu
fedora ostree:  # Bazzite, Silverblue and the like
  rocm: rpm-ostree install rocm-hip-devel rocblas-devel hipblas-devel hipblaslt-devel rocminfo && systemctl reboot
  driver: rpm-ostree install --idempotent --allow-inactive amd-gpu-firmware && systemctl reboot
rhel:
  rocm: add AMD's ROCm repository (rocm.docs.amd.com), then run sudo dnf install amdrocm-core-sdk
  driver: sudo dnf install linux-firmware && sudo modprobe amdgpu
arch:
  rocm: sudo pacman -S rocm-hip-sdk hipblaslt
  driver: sudo pacman -S linux-firmware && sudo modprobe amdgpu
steamos:  # its system is read-only
  rocm: use Strata's packaged engine, which brings its own ROCm, or let Strata's own setup fetch ROCm into its .venv
  driver: sudo modprobe amdgpu
nixos:
  rocm: add rocmPackages.clr, rocmPackages.rocblas and rocmPackages.hipblaslt, and give --rocm-path
  driver: add "amdgpu" to boot.initrd.kernelModules
windows:
  rocm: install Strata's packaged engine, which brings its own ROCm, or AMD's HIP SDK
  driver: install AMD's Adrenalin driver
other:
  rocm: install ROCm 7 or newer (rocm.docs.amd.com), or give --rocm-path
  driver: sudo modprobe amdgpu
