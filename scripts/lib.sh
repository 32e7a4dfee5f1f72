# shellcheck shell=bash
# Installs what the other scripts need. Source it, then call `provide TOOL...`.

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
target=${CARGO_TARGET_DIR:-$repository/target}
[[ $target == /* ]] || target=$PWD/$target
# Where packages are unpacked for a user who cannot install them.
tools=$target/tools
# Holds the Python runners that tests/ground_truth drives, and their linter.
python_environment=$target/ground-truth/venv

say() { printf '%s\n' "$*" >&2; }

fail() {
  say "error: $*"
  exit 1
}

has() { command -v "$1" >/dev/null 2>&1; }

version_of_onpar() { sed -n '/^version = /{s/.*"\(.*\)"/\1/p;q}' "$repository/Cargo.toml"; }

is_root() { [[ $(id -u) == 0 ]]; }

# Asks for the password only if there is a terminal to type it in.
can_be_root() {
  if is_root; then return 0; fi
  has sudo || return 1
  if sudo -n true 2>/dev/null; then return 0; fi
  [[ -t 0 ]] && sudo -v
}

as_root() { if is_root; then "$@"; else sudo "$@"; fi; }

is_ubuntu() { grep -qs '^ID=ubuntu' /etc/os-release; }

has_postgres_in() { [[ -x $1/initdb && -x $1/postgres ]]; }

# Looks where onpar looks.
has_postgres() {
  local folder
  for folder in "${ONPAR_POSTGRES_BIN:-/nonexistent}" /usr/lib/postgresql/*/bin; do
    if has_postgres_in "$folder"; then return 0; fi
  done
  has initdb && has postgres
}

has_cxx_header() { has c++ && c++ -E -x c++ - <<<"#include <$1>" >/dev/null 2>&1; }

is_present() {
  case $1 in
    cc) has cc && cc -E -x c - <<<'#include <stdio.h>' >/dev/null 2>&1 ;;
    c++) has_cxx_header cstdlib ;;
    googletest) has_cxx_header gtest/gtest.h ;;
    catch2) has_cxx_header catch2/catch.hpp || has_cxx_header catch2/catch_all.hpp ;;
    doctest) has_cxx_header doctest/doctest.h ;;
    postgres) has_postgres ;;
    chromium) has chromium || has chromium-browser || has google-chrome ;;
    node) has node && printf '%s\n' v18.18 "$(node --version)" | sort -VC ;;
    venv) python3 -c 'import ensurepip, venv' 2>/dev/null ;;
    pytest) has pytest || has pytest-3 ;;
    rustfmt) cargo fmt --version >/dev/null 2>&1 ;;
    clippy) cargo clippy --version >/dev/null 2>&1 ;;
    *) has "$1" ;;
  esac
}

package_manager() {
  local manager
  for manager in apt-get dnf pacman zypper apk; do
    if has "$manager"; then
      echo "$manager"
      return
    fi
  done
}

# Prints the packages that hold a tool: packages_of MANAGER TOOL
packages_of() {
  case $1:$2 in
    apt-get:cc) echo gcc libc6-dev ;;
    apk:cc) echo gcc musl-dev linux-headers ;;
    dnf:cc | zypper:cc) echo gcc glibc-devel ;;
    *:cc | pacman:c++) echo gcc ;;
    dnf:c++ | zypper:c++) echo gcc-c++ ;;
    *:c++) echo g++ ;;
    apt-get:googletest) echo libgtest-dev ;;
    apk:googletest) echo gtest-dev ;;
    dnf:googletest) echo gtest-devel ;;
    *:googletest) echo gtest ;;
    dnf:catch2) echo catch-devel ;;
    zypper:catch2) echo Catch2-devel ;;
    apt-get:doctest | apk:doctest) echo doctest-dev ;;
    dnf:doctest | zypper:doctest) echo doctest-devel ;;
    dnf:postgres | zypper:postgres) echo postgresql-server ;;
    *:postgres) echo postgresql ;;
    dnf:shellcheck | zypper:shellcheck) echo ShellCheck ;;
    apt-get:chromium) if is_ubuntu; then echo chromium-browser; else echo chromium; fi ;;
    zypper:node) echo nodejs-default ;;
    zypper:npm) echo npm-default ;;
    *:node) echo nodejs ;;
    *:ctest) echo cmake ;;
    *:objdump) echo binutils ;;
    apt-get:venv) echo python3-venv ;;
    pacman:venv) echo python ;;
    *:venv) echo python3 ;;
    pacman:pytest | pacman:aiosmtpd) echo "python-$2" ;;
    apk:pytest | apk:aiosmtpd) echo "py3-$2" ;;
    *:pytest | *:aiosmtpd) echo "python3-$2" ;;
    apt-get:clippy | apk:clippy) echo rust-clippy ;;
    pacman:clippy | pacman:rustfmt | zypper:clippy | zypper:rustfmt) echo rust ;;
    *) echo "$2" ;;
  esac
}

install_command_of() {
  case $1 in
    apt-get) echo apt-get install -y --no-install-recommends ;;
    dnf) echo dnf install -y ;;
    pacman) echo pacman -S --needed --noconfirm ;;
    zypper) echo zypper --non-interactive install ;;
    apk) echo apk add ;;
  esac
}

# Runs the command with Debian's package told not to create and start a cluster, since onpar runs
# its own.
without_default_cluster() (
  setting=/etc/postgresql-common/createcluster.d/onpar-set-up.conf
  trap 'as_root rm -f "$setting"' EXIT
  as_root mkdir -p "${setting%/*}"
  as_root tee "$setting" >/dev/null <<<'create_main_cluster = false'
  "$@"
)

install_packages() {
  local manager=$1 command
  shift
  read -ra command <<<"$(install_command_of "$manager")"
  case $manager in
    apt-get)
      as_root apt-get update -qq || say "warning: some package lists could not be updated"
      command=(as_root env DEBIAN_FRONTEND=noninteractive "${command[@]}" "$@")
      if [[ " $* " == *" postgresql "* ]]; then
        without_default_cluster "${command[@]}"
      else
        "${command[@]}"
      fi
      ;;
    pacman)
      # Refreshing package lists risks a partial upgrade, so only a fresh system does it.
      [[ -e /var/lib/pacman/sync/core.db ]] || as_root pacman -Sy
      as_root "${command[@]}" "$@"
      ;;
    *) as_root "${command[@]}" "$@" ;;
  esac >&2
}

# apt with private package lists, which an ordinary user can update.
private_apt() {
  apt-get -o Dir::State::Lists="$tools/apt/lists" -o Dir::Cache="$tools/apt/cache" \
    -o Debug::NoLocking=1 "$@"
}

unpack_into() (
  folder=$1
  shift
  downloads=$(mktemp -d "$tools/apt/downloads.XXXXXX")
  trap 'rm -rf "$downloads"' EXIT
  mkdir -p "$folder"
  cd "$downloads" || exit
  private_apt -qq download "$@"
  for package in *.deb; do dpkg -x "$package" "$folder"; done
)

# The C library's linker scripts hold absolute paths, so an unpacked compiler needs a root with a
# library of its own.
unpack_compiler() {
  local root=$tools/sysroot folder
  unpack_into "$root" libc6 libc6-dev linux-libc-dev libgcc-s1
  for folder in lib lib64; do
    if [[ ! -e $root/$folder && -d $root/usr/$folder ]]; then
      ln -s "usr/$folder" "$root/$folder"
    fi
  done
  mkdir -p "$tools/bin"
  printf '#!/usr/bin/env bash\nexec gcc --sysroot=%q "$@"\n' "$root" >"$tools/bin/cc"
  chmod +x "$tools/bin/cc"
}

# Debian's launcher looks under /usr, and so does the font library.
unpack_chromium() {
  local root=$tools/root
  mkdir -p "$tools/bin"
  cat >"$tools/fonts.conf" <<END
<fontconfig>
  <dir>$root/usr/share/fonts</dir>
  <dir>/usr/share/fonts</dir>
  <cachedir>$tools/font-cache</cachedir>
</fontconfig>
END
  # shellcheck disable=SC2016
  {
    echo '#!/usr/bin/env bash'
    printf 'export FONTCONFIG_FILE=%q\n' "$tools/fonts.conf"
    printf 'export LD_LIBRARY_PATH=$LD_LIBRARY_PATH:%q\n' "$(echo "$root"/usr/lib/*/pulseaudio)"
    printf 'exec %q "$@"\n' "$root/usr/lib/chromium/chromium"
  } >"$tools/bin/chromium"
  chmod +x "$tools/bin/chromium"
}

# Unpacks the packages and whichever of their dependencies the system lacks.
unpack_packages() {
  local plan absent
  mkdir -p "$tools/apt/lists/partial" "$tools/apt/cache/archives/partial"
  private_apt -qq update || say "warning: some package lists could not be updated"
  plan=$(private_apt --simulate --no-install-recommends install "$@")
  # A line with a version in square brackets is an upgrade. A second C library on the path
  # would break every program.
  mapfile -t absent < <(awk '$1 == "Inst" && $3 !~ /^\[/ { print $2 }' <<<"$plan")
  unpack_into "$tools/root" "$@" "${absent[@]}"
  if [[ " $* " == *" gcc "* ]]; then unpack_compiler; fi
  if [[ " $* " == *" chromium "* ]]; then unpack_chromium; fi
}

# Makes Rust, unpacked packages and a Postgres in an unusual place usable.
extend_environment() {
  local folder
  has cargo || PATH=${CARGO_HOME:-${HOME:-}/.cargo}/bin:$PATH
  # Debian puts PgBouncer there.
  export PATH=$PATH:/usr/sbin
  if [[ -d $tools/root ]]; then
    export PATH=$tools/bin:$PATH:$tools/root/usr/bin:$tools/root/usr/sbin
    export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$tools/root/usr/lib/python3/dist-packages
    export CPLUS_INCLUDE_PATH=$tools/root/usr/include${CPLUS_INCLUDE_PATH:+:$CPLUS_INCLUDE_PATH}
    for folder in "$tools"/root/{usr/,}lib/*-linux-gnu*; do
      if [[ -d $folder ]]; then
        export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$folder
        export LIBRARY_PATH=${LIBRARY_PATH:+$LIBRARY_PATH:}$folder
      fi
    done
  fi
  for folder in "$tools"/root/usr/lib/postgresql/*/bin /usr/pgsql-*/bin \
    /usr/lib/postgresql[0-9]*/bin; do
    if ! has_postgres && has_postgres_in "$folder"; then export ONPAR_POSTGRES_BIN=$folder; fi
  done
}

# Some packages look for their own files under /usr, and do not run from elsewhere.
can_be_unpacked() {
  local package
  for package in "$@"; do
    case $package in
      chromium-browser | g++ | nodejs | npm | python3-venv | rustfmt | rust-clippy) return 1 ;;
    esac
  done
}

provide_packages() {
  local manager tool names packages=()
  manager=$(package_manager)
  if [[ -z $manager ]]; then
    fail "found none of apt-get, dnf, pacman, zypper and apk; install these and run this again: $*"
  fi
  for tool in "$@"; do
    read -ra names <<<"$(packages_of "$manager" "$tool")"
    packages+=("${names[@]}")
  done
  say "Installing with $manager: ${packages[*]}"
  if can_be_root; then
    install_packages "$manager" "${packages[@]}"
  elif [[ $manager == apt-get ]] && can_be_unpacked "${packages[@]}"; then
    say "Without sudo they are unpacked into $tools instead."
    unpack_packages "${packages[@]}"
  else
    if [[ " $* " == *" node "* ]]; then
      say "Node 18.18 or later can also be unpacked into your home and put on the PATH."
    fi
    local install
    install="$(install_command_of "$manager") ${packages[*]}"
    if [[ $manager == apt-get ]]; then install="apt-get update && $install"; fi
    fail "that needs root. Run this as root, then try again:"$'\n'"  $install"
  fi
}

# Installs those of the named tools that are missing.
provide() {
  local tool components=() others=()
  extend_environment
  has cargo || fail "cargo is not on the PATH; install Rust first"
  for tool in "$@"; do
    if is_present "$tool"; then continue; fi
    if [[ $tool == rustfmt || $tool == clippy ]] && has rustup; then
      components+=("$tool")
    else
      others+=("$tool")
    fi
  done
  if ((${#components[@]} + ${#others[@]} == 0)); then
    say "Nothing to install."
    return
  fi
  local missing=("${others[@]}" "${components[@]}")
  say "Missing, and about to be installed: ${missing[*]}"
  if ((${#others[@]})); then provide_packages "${others[@]}"; fi
  if ((${#components[@]})); then rustup component add "${components[@]}"; fi
  extend_environment
  for tool in "$@"; do
    is_present "$tool" || fail "$tool is still missing or too old; install it and run this again"
  done
}

# Makes $python_environment anew, unless it already holds the pinned packages.
provide_python_packages() {
  local wanted=$repository/tests/ground_truth/requirements.txt
  local installed=$python_environment/requirements.txt
  # An environment breaks when its folder moves or its Python goes, so one program is tried.
  if cmp -s "$wanted" "$installed" && "$python_environment/bin/meson" --version >/dev/null; then
    return
  fi
  say "Installing Python packages into $python_environment"
  python3 -m venv --clear "$python_environment"
  "$python_environment/bin/python" -I -m pip install --quiet --requirement "$wanted"
  cp "$wanted" "$installed"
}
