#pragma once

namespace redpoll::cli {

/// A system library that is loaded when a file first needs it, and stays. Were the decoders linked, every command would
/// start by loading a hundred libraries, and a wheel would have to carry them all.
class SharedLibrary {
 public:
  /// The address of a function, which takes the type of the pointer that it initialises.
  struct Function {
    template <class Signature>
    operator Signature*() const {
      return reinterpret_cast<Signature*>(address);
    }

    void* address;
  };

  /// `need` says what it is for and how to get it. These throw UnsupportedError.
  SharedLibrary(const char* name, int version, const char* need);
  Function operator[](const char* name) const;

 private:
  void* handle_ = nullptr;
  const char* need_;
};

}  // namespace redpoll::cli
