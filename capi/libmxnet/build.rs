fn main() {
    // The Perl, C++ and Cython frontends link by this name.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmxnet.so");
    // Perl's C++ wrappers are linked with `-lmxnet` alone, and get the C++ library through us.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--no-as-needed,-l:libstdc++.so.6");
    // Worker threads run our code until the process ends.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
