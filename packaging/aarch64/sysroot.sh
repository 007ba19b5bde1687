#!/usr/bin/env bash
# sysroot.sh FOLDER PACKAGE...: unpacks Debian's arm64 packages, and all that they depend on.
# apt works on lists of its own in FOLDER.apt, so this needs no root and changes nothing else.
set -euo pipefail
root=$(realpath -m "$1")
state=$root.apt
shift
[[ $(cat "$root/packages.txt" 2>/dev/null) != "$*" ]] || exit 0
if [[ -e $root && ! -d $root/DEBIAN ]]; then
  echo "sysroot.sh: $root exists, and was not made by this script" >&2
  exit 1
fi

rm -rf "$root" "$state"
mkdir -p "$root/DEBIAN" "$state"/{lists,archives}/partial
: >"$state/status"
cat >"$state/apt.conf" <<END
#clear APT::Architectures;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
APT::Architecture "arm64";
APT::Architectures { "arm64"; };
APT::Sandbox::User "$(id -un)";
Dir::State "$state";
Dir::State::status "$state/status";
Dir::Cache "$state";
END
apt-get -c "$state/apt.conf" -qq update || echo "sysroot.sh: going on with the lists that came" >&2
apt-get -c "$state/apt.conf" -qq -y --download-only --no-install-recommends satisfy "$@" >/dev/null

for package in "$state"/archives/*.deb; do
  # The cross compiler has these headers of its own, and two revisions of them do not mix.
  case ${package##*/} in libc6-dev_* | linux-libc-dev_*) continue ;; esac
  dpkg-deb --extract "$package" "$root"
  # dpkg-shlibdeps finds these above a library, and names a package's dependencies from them.
  for list in shlibs symbols; do
    dpkg-deb --info "$package" $list >>"$root/DEBIAN/$list" 2>/dev/null || true
  done
done
find "$root" -type l -lname '/*' -print0 | while IFS= read -r -d '' link; do
  ln -sfnr "$root$(readlink "$link")" "$link"
done
# An emulator would show these in place of the machine's own.
rm -rf "${root:?}"/{bin,etc,sbin,usr/bin,usr/sbin,var} "$state"
echo "$*" >"$root/packages.txt"
