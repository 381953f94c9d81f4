//! `polyad completions`.

use clap::CommandFactory;

use crate::console;
use crate::failure::Outcome;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  polyad completions bash > polyad.bash")]
pub(crate) struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Outcome {
        let mut script = Vec::new();
        clap_complete::generate(
            self.shell,
            &mut crate::Arguments::command(),
            "polyad",
            &mut script,
        );
        console::result(String::from_utf8_lossy(&script))
    }
}
