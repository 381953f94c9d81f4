#![no_main]

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    polyad_fuzz::read("x.npy", content, None);
    polyad_fuzz::read("x.npz", &polyad_fuzz::archive(content), None);
});
