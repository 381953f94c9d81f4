#![no_main]

use polyad_io::ModelFile;

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    if let Ok(model) = ModelFile::from_bytes(content) {
        assert_eq!(ModelFile::from_bytes(&model.to_bytes()).ok(), Some(model));
    }
});
