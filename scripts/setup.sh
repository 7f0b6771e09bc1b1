# shellcheck shell=bash
# Shared by the other scripts: finding, installing and building what they need.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# shellcheck disable=SC2034 # the scripts that source this one use it
build_packages=(
  g++ cmake make ninja-build ccache libopenmpi-dev openmpi-bin libeigen3-dev libopenblas-dev
  libcli11-dev libfmt-dev libhwy-dev nlohmann-json3-dev libtomlplusplus-dev zlib1g-dev
  libpng-dev libturbojpeg0-dev libutf8proc-dev dataset-fashion-mnist
)
# shellcheck disable=SC2034
test_packages=(
  doctest-dev libboost-context-dev iproute2 python3-venv python3-dev pkgconf git slurm-wlm slurm-wlm-basic-plugins munge
  bible-kjv texlive-latex-base texlive-latex-recommended poppler-utils
)

say() { printf '==> %s\n' "$*"; }
die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 2
}

has_header() { "${CXX:-c++}" -std=c++20 -E -x c++ - <<<"#include <$1>" &>/dev/null; }

# Whether what a Debian package provides is there, on a system without dpkg.
is_provided() {
  case $1 in
    g++) command -v c++ ;;
    cmake) command -v cmake ;;
    ninja-build) command -v ninja ;;
    libopenmpi-dev) command -v mpicxx ;;
    openmpi-bin) command -v mpirun ;;
    libeigen3-dev) has_header eigen3/Eigen/Version || has_header eigen3/signature_of_eigen3_matrix_library ;;
    libopenblas-dev) c++ -x c++ - -lopenblas -o /dev/null <<<'int main() {}' ;;
    libcli11-dev) has_header CLI/Version.hpp ;;
    libfmt-dev) has_header fmt/core.h ;;
    libhwy-dev) has_header hwy/base.h ;;
    nlohmann-json3-dev) has_header nlohmann/json_fwd.hpp ;;
    libtomlplusplus-dev) has_header toml++/toml.h ;;
    zlib1g-dev) has_header zlib.h ;;
    libpng-dev) has_header png.h ;;
    libturbojpeg0-dev) has_header turbojpeg.h ;;
    libutf8proc-dev) has_header utf8proc.h ;;
    bible-kjv) command -v bible ;;
    texlive-latex-base) command -v pdflatex ;;
    texlive-latex-recommended) kpsewhich booktabs.sty ;;
    poppler-utils) command -v pdffonts ;;
    doctest-dev) has_header doctest/doctest.h ;;
    libboost-context-dev) has_header boost/context/fiber.hpp ;;
    dataset-fashion-mnist) [[ -d /usr/share/datasets/fashion-mnist ]] ;;
    python3-venv) python3 -c 'import venv, ensurepip' ;;
    python3-dev) python3 -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' ;;
    pkgconf) command -v pkg-config ;;
    iproute2) command -v tc || [[ -x /usr/sbin/tc ]] ;;
    slurm-wlm | slurm-wlm-basic-plugins) command -v sbatch ;;
    ccache | make) true ;; # The scripts can build without these.
    *) command -v "$1" ;;
  esac &>/dev/null
}

# The oldest versions that CMakeLists.txt accepts.
declare -A least_versions=(
  [cmake]=3.25 [libfmt-dev]=9 [libhwy-dev]=1 [nlohmann-json3-dev]=3.11 [libeigen3-dev]=3.4
  [libcli11-dev]=2.1 [libtomlplusplus-dev]=3 [doctest-dev]=2.4
)

# refuse_old_packages PACKAGE...: ends the script if apt lacks one, or has too old a version.
refuse_old_packages() {
  local package version least problems=
  for package; do
    version=$(LC_ALL=C apt-cache policy "$package" | awk '$1 == "Candidate:" && !seen++ { print $2 }')
    least=${least_versions[$package]:-}
    if [[ -z $version || $version == '(none)' ]]; then
      problems+=$'\n'"  $package is not available"
    elif [[ $least ]] && dpkg --compare-versions "${version#*:}" lt "$least"; then
      problems+=$'\n'"  $package is $version, but $least or later is needed"
    fi
  done
  [[ -z $problems ]] || die "this system's packages will not do:$problems
Use Debian 12, Ubuntu 24.04 or later. Or install g++ 12, an MPI and micromamba, and run
scripts/quickstart --no-root, which takes the libraries from conda-forge."
}

# require PACKAGE...: on Debian and Ubuntu, installs those that are missing; elsewhere, lists them.
require() {
  local package missing=() as_root=()
  if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    for package; do is_provided "$package" || missing+=("$package"); done
    ((${#missing[@]} == 0)) ||
      die "install your system's equivalents of these Debian packages, then run this again: ${missing[*]}"
    return
  fi

  for package; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  say "Installing with apt-get: ${missing[*]}"
  if ((EUID != 0)); then
    { command -v sudo >/dev/null && sudo true; } ||
      die "that needs root; use scripts/quickstart --no-root, or have this run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq
  refuse_old_packages "$@"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# The Python packages of the tests and the linters, in .venv.
require_python_tools() {
  require python3-venv
  cmp -s test/requirements.txt .venv/requirements.txt && return
  say "Installing test/requirements.txt into .venv"
  python3 -m venv .venv
  .venv/bin/pip install --quiet --disable-pip-version-check -r test/requirements.txt
  cp test/requirements.txt .venv/
}

# Debian's build_packages by their names at conda-forge, without the compilers and MPI.
conda_packages=(
  cmake ninja eigen=3.4 openblas cli11 fmt libhwy nlohmann_json tomlplusplus zlib libpng libjpeg-turbo
  libutf8proc
)

# from_conda_forge FOLDER PACKAGE...
from_conda_forge() {
  local folder=$1 package tool action=install lacks=false
  shift
  for package; do compgen -G "$folder/conda-meta/${package%%=*}-[0-9]*" >/dev/null || lacks=true; done
  $lacks || return 0
  tool=$(type -P micromamba || type -P mamba || type -P conda) ||
    die "$folder/ is filled from conda-forge; put micromamba, mamba or conda on the PATH, then run this again"
  say "Installing $* into $folder/"
  [[ -d $folder/conda-meta ]] || action=create
  "$tool" "$action" --yes --quiet --prefix "$PWD/$folder" --override-channels --channel conda-forge "$@"
}

# require_python VERSION: sets `python` to an interpreter of that version, such as 3.12.
require_python() {
  for python in python3 "python$1" .torch/bin/python "build/python-$1/bin/python"; do
    [[ $("$python" --version 2>/dev/null) != "Python $1."* ]] || return 0
  done
  from_conda_forge "build/python-$1" "python=$1"
}

# For .torch/, where CMake looks for LibTorch.
# shellcheck disable=SC2034
torch_package=pytorch-cpu=2.13

# on_top_of_torch FOLDER REQUIREMENTS: makes an environment that uses the PyTorch in .torch/.
on_top_of_torch() {
  cmp -s "$2" "$1/requirements.txt" && return
  say "Installing $2 into $1"
  .torch/bin/python -m venv --system-site-packages "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check -r "$2"
  cp "$2" "$1/requirements.txt"
}

# The trainers that the benchmarks compare with.
require_peers() { on_top_of_torch .peers bench/pytorch/requirements.txt; }
# The frameworks that libgossip.integrations extends.
require_frameworks() { on_top_of_torch .frameworks test/frameworks.txt; }

# Takes the libraries from conda-forge, but the compilers and MPI from the PATH, since only a
# cluster's own MPI knows its network. Adds what CMake must know to `configuration`.
require_without_root() {
  local program deps=$PWD/.deps
  for program in "${CXX:-c++}" mpicxx mpirun; do
    command -v "$program" >/dev/null || die "there is no $program; load your cluster's compiler and MPI modules first"
  done
  has_header span || die "${CXX:-c++} lacks C++20; load g++ 12 or later, or set CXX"
  from_conda_forge .deps "${conda_packages[@]}"
  configuration+=("-DMPI_CXX_COMPILER=$(command -v mpicxx)" "-DMPIEXEC_EXECUTABLE=$(command -v mpirun)"
    "-DCMAKE_PREFIX_PATH=$deps")
  # Those libraries need the C++ runtime that came with them.
  configuration+=(-DCMAKE_{EXE,SHARED,MODULE}_LINKER_FLAGS="-L\"$deps/lib\" -Wl,-rpath,\"$deps/lib\"")
  mkdir -p .deps/tools
  ln -sf "$deps"/bin/{cmake,ctest,ninja} .deps/tools/
  PATH=$deps/tools:$PATH
}

# build PRESET FOLDER [CMAKE_ARGUMENT...] [-- TARGET...]
build() {
  local preset=$1 folder=$2 arguments=() jobs memory_jobs
  shift 2
  while (($# > 0)) && [[ $1 != -- ]]; do arguments+=("$1") && shift; done
  (($# == 0)) || shift
  # A compiler takes up to 1.5 GB.
  jobs=$(nproc) memory_jobs=$(awk '/^MemTotal/ { print int($2 / 1500000) + 1 }' /proc/meminfo)
  say "Building in $folder/"
  cmake --preset "$preset" -B "$folder" --log-level=WARNING "${arguments[@]}" >/dev/null
  # The unity sources are in the build folder. With relative paths, all builds share their objects.
  CCACHE_BASEDIR=$(realpath "$folder") \
    cmake --build "$folder" --parallel $((jobs < memory_jobs ? jobs : memory_jobs)) --target "${@:-all}"
}

# Lets Open MPI run as root, and with more ranks than cores. Other MPIs ignore these.
allow_any_mpirun() {
  export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
  # The ranks are local, so a machine without ssh will do.
  command -v ssh >/dev/null || export OMPI_MCA_plm_rsh_agent=false
}
