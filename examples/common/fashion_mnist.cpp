#include "common/fashion_mnist.hpp"

#include <zlib.h>

#include <array>
#include <memory>
#include <span>
#include <stdexcept>

namespace example {
namespace {

/// The bytes after the header, which is a magic number and a size for each dimension.
std::vector<std::uint8_t> read_idx(const std::filesystem::path& path, int dimensions) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) {
    throw std::runtime_error("cannot open " + path.string() +
                             ". Give Fashion-MNIST's folder with --data. On Debian: apt install "
                             "dataset-fashion-mnist");
  }
  gzseek(file.get(), 4L * (1 + dimensions), SEEK_SET);
  std::vector<std::uint8_t> bytes;
  std::array<std::uint8_t, 1 << 16> block{};
  for (int count = 0; (count = gzread(file.get(), block.data(), block.size())) > 0;) {
    bytes.insert(bytes.end(), block.begin(), block.begin() + count);
  }
  return bytes;
}

}  // namespace

Examples load_fashion_mnist(const std::filesystem::path& folder, const std::string& split, int rank,
                            int world_size) {
  const auto images = read_idx(folder / (split + "-images-idx3-ubyte.gz"), 3);
  const auto labels = read_idx(folder / (split + "-labels-idx1-ubyte.gz"), 1);
  const auto damaged = [&] {
    return std::runtime_error("the " + split + " files in " + folder.string() + " are damaged");
  };
  if (images.size() != labels.size() * image_pixels) throw damaged();

  Examples share;
  for (std::size_t i = rank; i < labels.size(); i += world_size) {
    if (labels[i] >= classes) throw damaged();
    share.labels.push_back(labels[i]);
    for (const float pixel : std::span(images).subspan(i * image_pixels, image_pixels)) {
      share.pixels.push_back(pixel / 255);
    }
  }
  if (share.labels.empty()) throw damaged();
  return share;
}

}  // namespace example
