fn main() {
    println!("cargo::rerun-if-changed=src/exceptions.cpp");
    let mut build = cc::Build::new();
    // MSVC would otherwise assume that a C function never throws.
    build.cpp(true).file("src/exceptions.cpp").flag_if_supported("/EHs");
    // Windows has no libstdc++ of its own.
    let is_mingw =
        build.get_compiler().is_like_gnu() && std::env::var_os("CARGO_CFG_WINDOWS").is_some();
    if is_mingw {
        build.cpp_link_stdlib(None);
    }
    build.compile("exceptions");
    if is_mingw {
        println!("cargo::rustc-link-lib=static:-bundle=stdc++");
    }
}
