# shellcheck shell=bash
# Sourced from an unpacked bundle: makes its programs run from its own files.

root=$(dirname "${BASH_SOURCE[0]}")

# The node's C library suits its driver best, so the bundle's is used only if that one is older.
own=$(getconf GNU_LIBC_VERSION 2>/dev/null || true) packed=$(<"$root/libc/version")
loader=()
if [[ $(printf '%s\n' "$own" "$packed" | sort -V | tail -n 1) != "$own" ]]; then
  loader=("$root"/libc/ld-linux* --library-path "$root/libc:$root/lib:${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/lib64")
fi
for program in "$root"/libexec/*; do
  {
    echo '#!/usr/bin/env bash'
    printf '%q ' exec env "LD_LIBRARY_PATH=$root/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" "${loader[@]}" "$program"
    echo '"$@"'
  } >"$root/bin/${program##*/}"
done
chmod +x "$root"/bin/*

export PATH=$root/bin:$PATH GOSSIP_TEST_DATA=$root/test-data
export OPAL_PKGDATADIR=$root/share/openmpi OMPI_MCA_mca_base_component_path=$root/mca
export PMIX_MCA_mca_base_component_path=$root/share OMPI_MCA_plm_rsh_agent=false
export OMPI_MCA_btl=self,vader OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_ras=^slurm OMPI_MCA_plm=rsh
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
