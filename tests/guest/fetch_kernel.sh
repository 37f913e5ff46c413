#!/bin/sh
# Unpacks Debian's kernel and a static busybox into the folder given, for GPUACCEPT_TEST_KERNEL. Installs nothing.
set -eu
mkdir -p "$1"
cd "$1"
package=$(apt-cache depends linux-image-amd64 | sed -n 's/.*Depends: //p' | head -n 1)
apt-get download -qq "$package" busybox-static
for archive in ./*.deb; do dpkg-deb --extract "$archive" . && rm "$archive"; done
[ -e lib ] || ln -s usr/lib lib
PATH=$PATH:/usr/sbin:/sbin depmod --basedir . "${package#linux-image-}"
