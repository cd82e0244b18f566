# shellcheck shell=bash
# Fetches Fashion-MNIST without root. It is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando
# Research, under the MIT licence. packages.sh sources this.

data_files=({t10k,train}-{images-idx3,labels-idx1}-ubyte.gz)
data_url=https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion
# Of those files unpacked, end to end. Debian compresses them anew.
data_sha256=71f30403b19a558acc1ed561522a427eb8214d5f61bb11f897a94b04de4da7a3
debian_data=/usr/share/datasets/fashion-mnist

# conda-forge lacks the data, so on that route this exports FASHION_MNIST, which the examples read.
install_data() {
  on_conda && [[ -z ${FASHION_MNIST-} && ! -d $debian_data ]] || return 0
  local folder=${cache:?}/fashion-mnist
  if [[ ! -d $folder ]]; then
    say "Fetching Zalando Research's Fashion-MNIST (MIT licence, 30 MB) into $folder"
    if ! fetch_data data_from_apt "$folder" && ! fetch_data data_from_publisher "$folder"; then
      say "That failed. Copy ${data_files[*]} from ${data_url/raw/tree} into a folder." \
        "Give it to the demo with --data, or to the tests in FASHION_MNIST."
      return 1
    fi
  fi
  export FASHION_MNIST=$folder
}

# fetch_data COMMAND FOLDER: the command fills data/ in a scratch folder, which becomes FOLDER only
# if it is right.
fetch_data() (
  scratch=$(mktemp -d "$2.XXXXXX") || exit
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch" && "$1" >&2 && cd data || exit
  if [[ $(gzip -dc "${data_files[@]}" | sha256sum) != "$data_sha256 "* ]]; then
    say "The files that came have the wrong checksum."
    exit 1
  fi
  mv -T "$scratch/data" "$2"
)

# The package lists are our own, since the machine's may be empty and only root can fill them.
data_from_apt() {
  command -v apt-get >/dev/null || return
  local apt=(apt-get -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/lists")
  mkdir -p lists/partial
  "${apt[@]}" update  # One source that fails does not spoil the others.
  "${apt[@]}" download dataset-fashion-mnist && dpkg-deb --extract ./*.deb . &&
    mv ".$debian_data" data && cp usr/share/doc/dataset-fashion-mnist/copyright data
}

data_from_publisher() {
  local file
  for file in "${data_files[@]}"; do
    curl --fail --location --silent --show-error --connect-timeout 20 --create-dirs \
      --output "data/$file" "$data_url/$file" || return
  done
}
