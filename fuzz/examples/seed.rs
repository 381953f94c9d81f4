//! Writes the first inputs of each target to `corpus/`.

#[path = "../../crates/polyad-io/tests/it/seeds.rs"]
mod seeds;

fn main() -> std::io::Result<()> {
    for (name, content) in seeds::data_files().into_iter().chain([("model", seeds::model_file())]) {
        let target = match name.rsplit('.').next().unwrap_or(name) {
            "csv" => "table",
            "npy" | "npz" => "numpy",
            other => other,
        };
        std::fs::create_dir_all(format!("corpus/{target}"))?;
        std::fs::write(format!("corpus/{target}/{name}"), content)?;
    }
    Ok(())
}
