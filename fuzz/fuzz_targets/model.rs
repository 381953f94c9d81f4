#![no_main]

use polyad::with_fit;
use polyad_io::ModelFile;

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    if let Ok(model) = ModelFile::from_bytes(&polyad_fuzz::archive(content)) {
        drop((model.fit.to_string(), polyad_report::fit_page(&model, Default::default())));
        with_fit!(&model.fit, fit => drop((fit.diagnose(None), fit.standard_errors())));
        assert_eq!(ModelFile::from_bytes(&model.to_bytes()).ok(), Some(model));
    }
});
