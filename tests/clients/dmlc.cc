// The classes of dmlc-core with which the R package's im2rec reads a list and writes records.
#include <fstream>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "client.h"

// Only what the ABI sees of them.
namespace dmlc {
struct Stream {
  virtual size_t Read(void *bytes, size_t size) = 0;
  virtual void Write(const void *bytes, size_t size) = 0;
  virtual ~Stream() {}
  static Stream *Create(const char *uri, const char *mode, bool allow_null = false);
};

struct SeekStream : Stream {};

struct InputSplit {
  struct Blob {
    char *start;
    size_t size;
  };
  virtual void HintChunkSize(size_t size) = 0;
  virtual size_t GetTotalSize() = 0;
  virtual void BeforeFirst() = 0;
  virtual bool NextRecord(Blob *out) = 0;
  virtual bool NextChunk(Blob *out) = 0;
  virtual bool NextBatch(Blob *out, size_t records) = 0;
  virtual ~InputSplit() {}
  virtual void ResetPartition(unsigned index, unsigned count) = 0;
  static InputSplit *Create(const char *uri, unsigned index, unsigned count, const char *type);
};

struct RecordIOWriter {
  Stream *stream;
  SeekStream *seekable;
  size_t cuts;
  void WriteRecord(const void *record, size_t size);
};
}  // namespace dmlc

using dmlc::InputSplit;
using dmlc::Stream;
using std::string;
using Lines = std::vector<string>;

#define THROWS(call, cause)                            \
  try {                                                \
    call;                                              \
    check(false, #call " throws", __FILE__, __LINE__); \
  } catch (const std::runtime_error &error) {          \
    CHECK(strstr(error.what(), cause));                \
  }

static std::unique_ptr<Stream> open(const char *path, const char *mode) {
  return std::unique_ptr<Stream>(Stream::Create(path, mode));
}

static string contents(const char *path) {
  std::ifstream file(path, std::ios::binary);
  return string(std::istreambuf_iterator<char>(file), {});
}

static void streams(const char *path) {
  open(path, "w")->Write("abc", 3);
  open(path, "a")->Write("de", 2);
  auto stream = open(path, "r");
  char bytes[4];
  CHECK(stream->Read(bytes, 4) == 4 && string(bytes, 4) == "abcd");
  CHECK(stream->Read(bytes, 4) == 1 && bytes[0] == 'e');
  CHECK(stream->Read(bytes, 4) == 0);
}

static Lines lines_of(InputSplit &split) {
  Lines lines;
  for (InputSplit::Blob line; split.NextRecord(&line);) {
    lines.push_back(string(line.start, line.size));
    CHECK(lines.back() == line.start);
  }
  return lines;
}

static void splits(const char *path) {
  const string text = "one\r\n\ntwo\nthree\nfour\nfive";
  const Lines all = {"one", "two", "three", "four", "five"};
  std::ofstream(path) << text;
  std::unique_ptr<InputSplit> split(InputSplit::Create(path, 1, 2, "text"));
  CHECK(split->GetTotalSize() == text.size());
  CHECK(lines_of(*split) == Lines({"four", "five"}));
  split->BeforeFirst();
  split->HintChunkSize(1 << 20);
  InputSplit::Blob chunk;
  CHECK(split->NextChunk(&chunk) && string(chunk.start, chunk.size) == "four\nfive");
  CHECK(!split->NextBatch(&chunk, 1));
  for (unsigned count = 1; count < 30; count++) {
    Lines joined;
    for (unsigned index = 0; index < count; index++) {
      split->ResetPartition(index, count);
      for (const string &line : lines_of(*split)) joined.push_back(line);
    }
    CHECK(joined == all);
  }
}

struct StringStream : Stream {
  string written;
  size_t Read(void *, size_t) override { return 0; }
  void Write(const void *bytes, size_t size) override {
    if (!written.empty()) throw std::runtime_error("no room");
    written.assign(static_cast<const char *>(bytes), size);
  }
};

static void records(const char *path) {
  const string with_magic = "head\x0a\x23\xd7\xcetail!";
  auto file = open(path, "w");
  // dmlc's constructor makes this cast, which reads the stream's type.
  dmlc::RecordIOWriter writer{file.get(), dynamic_cast<dmlc::SeekStream *>(file.get()), 0};
  CHECK(!writer.seekable);
  writer.WriteRecord(with_magic.data(), with_magic.size());
  CHECK(writer.cuts == 1);
  file.reset();

  RecordIOHandle reader;
  const char *record;
  size_t size;
  OK(MXRecordIOReaderCreate(path, &reader));
  OK(MXRecordIOReaderReadRecord(reader, &record, &size));
  CHECK(string(record, size) == with_magic);
  OK(MXRecordIOReaderFree(reader));

  StringStream own;
  writer.stream = &own;
  writer.WriteRecord(with_magic.data(), with_magic.size());
  CHECK(own.written == contents(path));
  THROWS(writer.WriteRecord("x", 1), "no room");
}

static void failures(const char *path) {
  const string missing = string(path) + "-missing";
  CHECK(!Stream::Create(missing.c_str(), "r", true));
  THROWS(open(missing.c_str(), "r"), missing.c_str());
  THROWS(open(path, "x"), "the mode 'x'");
  THROWS(open("s3://bucket/a", "w"), "only for plain paths");
  THROWS(open("/dev/full", "w")->Write("a", 1), "cannot write /dev/full");
  THROWS(InputSplit::Create(missing.c_str(), 0, 1, "text"), missing.c_str());
  THROWS(InputSplit::Create(path, 0, 0, "text"), "no part 0 of 0");
  THROWS(InputSplit::Create(path, 0, 1, "recordio"), "not implemented");
}

int main(int, char **arguments) {
  streams(arguments[1]);
  splits(arguments[1]);
  records(arguments[1]);
  failures(arguments[1]);
}
