#!/usr/bin/env bash
# Installs a built libaioum, its header, and its pkg-config and CMake files.
# Usage: install.sh FOLDER_WITH_THE_LIBRARY PREFIX. DESTDIR and LIBDIR are honoured.
set -euo pipefail
here=$(dirname "$0") built=$1 prefix=$2
[[ $prefix == /* ]] || prefix=$PWD/$prefix
libdir=${LIBDIR:-$prefix/lib}
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$here/../../Cargo.toml")
abi=${version%.*}

if [[ $(uname) == Darwin ]]; then
    plain=libaioum.dylib shared=libaioum.$abi.dylib
    system="-framework Security -framework CoreFoundation -liconv"
else
    plain=libaioum.so shared=libaioum.so.$abi
    system="-lm -ldl -lpthread"
fi

lib=${DESTDIR:-}$libdir include=${DESTDIR:-}$prefix/include
install -d "$lib/pkgconfig" "$lib/cmake/aioum" "$include"
install -m 644 "$here/../../include/aioum.h" "$include"
install -m 644 "$built/libaioum.a" "$lib"
install "$built/$plain" "$lib/$shared"
ln -sf "$shared" "$lib/$plain"

fill() {
    local text name
    text=$(<"$here/$1.in")
    for name in abi libdir prefix shared system version; do text=${text//@$name@/"${!name}"}; done
    printf '%s\n' "$text" >"$2/$1"
}
fill aioum.pc "$lib/pkgconfig"
fill aioum-config.cmake "$lib/cmake/aioum"
fill aioum-config-version.cmake "$lib/cmake/aioum"
