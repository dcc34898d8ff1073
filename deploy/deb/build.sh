#!/bin/sh
# Builds topod_VERSION_ARCH.deb into the folder $1 (default: build-package), for this machine's release of
# Debian or Ubuntu, and prints its path. Needs dpkg-dev, and no privileges.
set -eu
umask 022

here=$(cd "$(dirname "$0")" && pwd)
root=$(dirname "$(dirname "$here")")
out=${1:-$root/build-package}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# dpkg-shlibdeps expects this layout.
tree=$work/debian/topod

meson setup "$work/build" "$root" --prefix=/usr --buildtype=release -Db_lto=true --strip -Dtests=false >&2
meson install -C "$work/build" --destdir "$tree" --quiet >&2

install -D -m 644 "$root/deploy/systemd/topod.service" "$tree/lib/systemd/system/topod.service"
install -D -m 644 "$root/deploy/systemd/topod.default" "$tree/etc/default/topod"
install -D -m 644 "$root/LICENSE" "$tree/usr/share/doc/topod/copyright"
install -m 644 "$root"/docs/*.* "$root/deploy/prometheus/alerts.yml" "$tree/usr/share/doc/topod/"
find "$tree/usr/share/man" -type f -exec gzip -9n {} +
# Where Debian's zsh looks.
mv "$tree/usr/share/zsh/site-functions" "$tree/usr/share/zsh/vendor-completions"

install -d "$tree/DEBIAN"
install -m 755 "$here/postinst" "$here/prerm" "$here/postrm" "$tree/DEBIAN/"
echo /etc/default/topod >"$tree/DEBIAN/conffiles"
echo 'activate-noawait ldconfig' >"$tree/DEBIAN/triggers"

: >"$work/debian/control"
depends=$(cd "$work" &&
    find "$tree/usr/bin" "$tree/usr/lib" -type f \( -path '*/bin/*' -o -name '*.so.*' \) \
        -exec dpkg-shlibdeps -O {} +)
version=$("$tree/usr/bin/topod" --version | awk '{ print $NF }')
architecture=$(dpkg --print-architecture)
cat >"$tree/DEBIAN/control" <<END
Package: topod
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-The topod project} <${DEBEMAIL:-root@localhost}>
Installed-Size: $(du -sk "$tree" | cut -f1)
Depends: adduser, init-system-helpers, ${depends#shlibs:Depends=}
Section: net
Priority: optional
Description: topology service for machine-learning clusters
 Tells each worker of a job its rank, its collective groups and its shards.
 Has the daemon, topoctl, and the C library with its header and schemas.
END

mkdir -p "$out"
package=$out/topod_${version}_$architecture.deb
dpkg-deb --root-owner-group --build "$tree" "$package" >&2
echo "$package"
