# Part of .ci/install: other hosts, emulated on this one. Only $tools is written to.

# unpack_debian PREFIX ARCHITECTURE RELEASE PACKAGE...: these with all that they depend on, from
# this machine's Debian mirror. apt gets a state of its own, so that the machine's is left alone.
unpack_debian() {
  local prefix=$1 state=$1/apt mirror
  mirror=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' 'Component: main' |
    awk -v release="$(. /etc/os-release && echo "$VERSION_CODENAME")" '$1 == release && !found++ {print $2}')
  mkdir -p "$state"/{lists/partial,cache/archives/partial,no-parts}
  touch "$state/status"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $3 main" >"$state/sources.list"
  local apt=(apt-get -qq -o "APT::Architecture=$2" -o "APT::Architectures=$2" -o "APT::Sandbox::User=$(id -un)"
    -o "Dir::State::Lists=$state/lists" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state/cache"
    -o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/no-parts")
  "${apt[@]}" update
  "${apt[@]}" install -y --download-only --no-install-recommends "${@:4}" >/dev/null
  for package in "$state"/cache/archives/*.deb; do
    dpkg -x "$package" "$prefix"
  done
  rm -r "$state"
}

# Linux on aarch64, under QEMU.
install_aarch64() {
  unpack_debian "$1" arm64 bookworm python3.11 libstdc++6
  python3 hermetic/install.py hermetic/compiler.txt "$1/usr/lib/python3/dist-packages" linux aarch64 3.11
  # The same Python, laid out as an archive for Bazel has it.
  mkdir -p "$1"/python/{bin,lib}
  cp "$1/usr/bin/python3.11" "$1/python/bin/python3"
  cp -r "$1/usr/lib/python3.11" "$1/python/lib"
  find "$1/python" -type l -delete
  # The machine's own package would have the kernel run every foreign program.
  unpack_debian "$1/qemu" amd64 bookworm qemu-user-static
  mv "$1/qemu/usr/bin/qemu-aarch64-static" "$1"
  rm -r "$1/qemu"
}

# Windows, under Wine.
install_windows() {
  local python=$1/python
  micromamba create -qy -p "$python" --platform win-64 --override-channels -c conda-forge python=3.12
  python3 hermetic/install.py hermetic/verify.txt "$python/Lib/site-packages" windows x86_64 3.12
  mv "$python"/lib/python3.12/site-packages/pip* "$python/Lib/site-packages"
  rm -r "$python/lib" "$python/DLLs/_wmi.pyd" # Under Wine, the second crashes platform.system().
  python3 -m pip install -q --platform win_amd64 --python-version 3.12 --only-binary=:all: --target "$1/tools" cmake ninja
  WINEPREFIX=$1/wine WINEDEBUG=-all wine winecfg -v win10 </dev/null &>/dev/null
  WINEPREFIX=$1/wine wineserver -w
}

# A server and worker for Bazel's remote execution, which Debian has from release 13 on.
install_remote() {
  unpack_debian "$1" amd64 trixie justbuild
}

version=$(cat .ci/other-hosts.sh hermetic/*.txt | sha256sum)
for host in aarch64 windows remote; do
  once "$host" "install_$host" "$version"
done

offer aarch64 "$tools/aarch64/qemu-aarch64-static" -cpu neoverse-n1 -L "$tools/aarch64"
offer python-aarch64 "$tools/bin/aarch64" "$tools/aarch64/usr/bin/python3.11"

libraries=$tools/remote/usr/lib/x86_64-linux-gnu
offer justbuild "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$tools/remote/usr/bin/justbuild"

# Wine's services would hold the pipes of the program that starts them, so a dummy does. They then
# stay until ten seconds after the last program.
offer windows env "WINEPREFIX=$tools/windows/wine" WINEDEBUG=-all WINEDLLOVERRIDES=ucrtbase=n,b LC_ALL=C.UTF-8 \
  "WINEPATH=$tools/windows/tools/bin" \
  sh -c '{ wineserver -p10; wine cmd /c exit; } </dev/null >/dev/null 2>&1; exec wine "$@"' sh
offer python-windows "$tools/bin/windows" "$tools/windows/python/python.exe"
offer cmake-windows "$tools/bin/windows" "$tools/windows/tools/cmake/data/bin/cmake.exe"
offer ctest-windows "$tools/bin/windows" "$tools/windows/tools/cmake/data/bin/ctest.exe"
