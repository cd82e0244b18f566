#include "sinks/files/line_file.hpp"

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <utility>

namespace rankmeter::detail {
namespace {

/// The offset that follows the last line break.
std::uint64_t last_line_start(const File& file, std::uint64_t end) {
  constexpr std::uint64_t block_bytes = 64 << 10;
  while (end > 0) {
    const std::uint64_t begin = end - std::min(end, block_bytes);
    const std::size_t found = file.read(begin, end - begin).rfind('\n');
    if (found != std::string::npos) return begin + found + 1;
    end = begin;
  }
  return 0;
}

/// Whether the line is a JSON object that never closes, or the zeros that a loss of power leaves.
/// A whole line may lack its break too, after an editor has saved the file.
bool is_torn(std::string_view line) {
  if (!line.starts_with('{')) return line.starts_with('\0');
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '\\') {
      ++i;
    } else if (line[i] == '"') {
      in_string = !in_string;
    } else if (!in_string && line[i] == '{') {
      ++depth;
    } else if (!in_string && line[i] == '}') {
      --depth;
    }
  }
  return depth > 0;
}

}  // namespace

LineFile::LineFile(std::shared_ptr<Folder> folder, std::string name)
    : RecordFile(std::move(folder), /*mended_bytes=*/1), name_(std::move(name)) {
  start();
}

std::unique_ptr<File> LineFile::reopen() {
  std::unique_ptr<File> file = folder().open(name_);
  const std::scoped_lock turn(*file);  // Another writer's batch looks torn until it has ended.
  const std::uint64_t size = file->size();
  was_empty_ = size == 0;
  const std::uint64_t tail = last_line_start(*file, size);
  if (tail == size) return file;
  if (is_torn(file->read(tail, size - tail))) {
    file->truncate(tail);
  } else {
    append(*file, "\n");
  }
  return file;
}

}  // namespace rankmeter::detail
