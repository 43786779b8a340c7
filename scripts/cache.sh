# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# What the scripts that fill ~/.cache/npu share. They unpack Debian's packages and never install
# them, so they need no root.
shopt -s inherit_errexit
cache=${XDG_CACHE_HOME:-$HOME/.cache}/npu

die() {
  echo "error: $*" >&2
  exit 1
}

digest() {
  sha256sum | cut -c 1-12
}

# cached NAME FUNCTION: prints the cache's folder NAME, which FUNCTION fills from inside, once.
cached() {
  local folder=$cache/$1
  if [[ ! -e $folder/.complete ]]; then
    mkdir -p "${folder%/*}"
    (
      flock 9
      [[ ! -e $folder/.complete ]] || exit 0
      echo "Preparing $folder" >&2
      rm -rf "$folder"
      mkdir "$folder"
      cd "$folder"
      "$2" >&2
      touch .complete
    ) 9>"$folder.lock"
  fi
  echo "$folder"
}

# unpack APT_ARGUMENT...: unpacks, into the current folder, what apt-get downloads there.
unpack() {
  local package
  apt-get -qq -o APT::Sandbox::User="$(id -un)" -o Acquire::Retries=3 "$@"
  for package in ./*.deb; do
    dpkg-deb -x "$package" .
    rm "$package"
  done
}

# unpack_testing APT_ARGUMENT...: the same from Debian testing, through the system's mirror, with
# lists of its own.
unpack_testing() {
  local mirror options keyring=/usr/share/keyrings/debian-archive-keyring.gpg
  mirror=$(apt-get indextargets --format "\$(REPO_URI)" 'Origin: Debian' 'Label: Debian' | sed -n 1p)
  [[ $mirror ]] || die "apt knows no Debian mirror. Run apt-get update."
  mkdir -p apt/lists/partial
  echo "deb [signed-by=$keyring] $mirror testing main" >apt/testing.list
  options=(-o Dir::Etc::SourceList="$PWD/apt/testing.list" -o Dir::Etc::SourceParts=-
    -o Dir::State::Lists="$PWD/apt/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$PWD/apt"
    -o Dir::Cache::Archives="$PWD" -o Acquire::Languages=none -o Debug::NoLocking=true
    -o APT::Architectures="amd64${foreign_architecture:+,$foreign_architecture}")
  apt-get -qq -o APT::Sandbox::User="$(id -un)" -o Acquire::Retries=3 "${options[@]}" update
  unpack "${options[@]}" "$@"
  rm -r apt
}
