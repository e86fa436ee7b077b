# shellcheck shell=bash disable=SC2034
# Sourced by the scripts beside it: installs what they need, and does nothing once that is there.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv
case $OSTYPE in
msys* | cygwin*) bin=Scripts python=python ;;
*) bin=bin python=python3 ;;
esac
programs=$venv/$bin
# On macOS, pytest's usual folder has too long a path for sockets. It is also named after the account that the tests
# log in as, so a center would put its trash there.
[[ $OSTYPE != darwin* ]] || export PYTEST_ADDOPTS="--basetemp=/tmp/hpcferry-tests-$UID ${PYTEST_ADDOPTS-}"

qt_packages=(
    fonts-dejavu-core libdbus-1-3 libegl1 libfontconfig1 libgl1 libglib2.0-0 libxcb-cursor0 libxcb-icccm4
    libxcb-image0 libxcb-keysyms1 libxcb-render-util0 libxcb-shape0 libxcb-xinerama0 libxkbcommon-x11-0
)
build_packages=(binutils xz-utils)

fail() {
    echo "Error: $*" >&2
    exit 1
}

# On Debian and Ubuntu. Elsewhere, the program and the tests name what they miss.
install_packages() {
    command -v apt-get >/dev/null || return 0
    local present package missing=() as_root=()
    # A package may be there under a newer name that provides the old one.
    present=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides} \n' | grep '^installed' | tr , ' ')
    for package in "$@"; do
        [[ $present == *" $package "* ]] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing system packages: ${missing[*]}" >&2
    if [ "$(id -u)" != 0 ]; then
        command -v sudo >/dev/null || fail "This needs root. Ask your administrator to install those packages."
        as_root=(sudo)
    fi
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
    # The tests start servers of their own, on loopback. Those that Debian has just started face the network.
    [ -d /run/systemd/system ] || return 0
    for package in "${missing[@]}"; do
        case $package in
        openssh-server) "${as_root[@]}" systemctl disable --now ssh.service ssh.socket || true ;;
        ceph-mon | ceph-osd | radosgw) "${as_root[@]}" systemctl disable --now ceph.target || true ;;
        proftpd-core | krb5-kdc | krb5-admin-server | munge | slurmctld | slurmd)
            "${as_root[@]}" systemctl disable --now "${package%-core}" || true
            ;;
        esac
    done
}

find_uv() {
    uv=$(command -v uv || echo "$root/.tools/$bin/uv")
    [ ! -x "$uv" ] || return 0
    "$python" -c 'import ensurepip' 2>/dev/null || install_packages python3-venv ca-certificates
    "$python" -m venv "$root/.tools" || fail "Install Python 3 with its venv module, or uv, and try again."
    "$root/.tools/$bin/python" -m pip install --quiet --disable-pip-version-check uv
}

# Installs this checkout into .venv, with the versions in the given lock file.
install_project() {
    local lock=$root/installers/$1 stamp=$venv/$1.installed wanted
    wanted="$root $(cat "$lock" "$root/pyproject.toml" | cksum)"
    [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ] || return 0
    echo "Installing HPC Ferry into $venv" >&2
    find_uv
    [ -x "$programs/python" ] || "$uv" venv --quiet --clear --python '>=3.11' "$venv"
    "$uv" pip install --quiet --python "$venv" --compile-bytecode --require-hashes -r "$lock"
    "$uv" pip install --quiet --python "$venv" --no-deps --editable "$root"
    "$programs/python" -m compileall -q "$root/app"
    echo "$wanted" >"$stamp"
}

# PyInstaller needs Python as a library, which Debian packs apart from its python3.
install_python_library() {
    local package
    package=$("$programs/python" -c 'import sys; print("libpython3.%d" % sys.version_info[1] * (sys.base_prefix == "/usr"))')
    [ -z "$package" ] || install_packages "$package"
}
