#![no_main]

libfuzzer_sys::fuzz_target!(|content: &[u8]| polyad_fuzz::read("x.tns", content, None));
