fn main() {
    let arguments: &[&str] = match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("linux") => &[
            // The Perl, C++ and Cython frontends link by this name.
            "-soname,libmxnet.so",
            // Perl's C++ wrappers are linked with `-lmxnet` alone, and get the C++ library through us.
            "--no-as-needed,-l:libstdc++.so.6",
            // Worker threads run our code until the process ends.
            "-z,nodelete",
        ],
        Ok("macos") => &["-install_name,@rpath/libmxnet.dylib"],
        _ => &[],
    };
    arguments.iter().for_each(|argument| println!("cargo::rustc-cdylib-link-arg=-Wl,{argument}"));
}
