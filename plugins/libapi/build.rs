fn main() {
    println!("cargo::rerun-if-changed=src/exceptions.cpp");
    let mut build = cc::Build::new();
    // MSVC would otherwise assume that a C function never throws.
    build.cpp(true).file("src/exceptions.cpp").flag_if_supported("/EHs");
    // Windows has no libstdc++ of its own.
    if build.get_compiler().is_like_gnu() && std::env::var_os("CARGO_CFG_WINDOWS").is_some() {
        build.cpp_link_stdlib(None);
        println!(
            "cargo::rustc-link-arg=-Wl,-Bstatic,-lstdc++,-lgcc_eh,-lgcc,-lpthread,-lmingwex,-lmsvcrt,-lkernel32"
        );
    }
    build.compile("exceptions");
}
