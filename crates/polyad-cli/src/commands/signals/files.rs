//! What the commands for signals share: their data, and the printing and saving of named arrays.

use std::path::{Path, PathBuf};

use polyad::ndarray::ArrayViewD;
use polyad::{Block, Field, c64, require, text};
use polyad_io::output::Content;
use polyad_io::{Packing, Values, sigmf};
use polyad_signal::{Named, Numbers};
use polyad_study::Table;
use serde_json::{Map, Value};

use crate::console;
use crate::failure::Outcome;
use crate::input::Input;
use crate::outputs::Outputs;

#[derive(clap::Args)]
pub(super) struct Files {
    /// Where to save every array of the result, as .npz
    #[arg(short, long)]
    pub output: Option<PathBuf>,
    /// Print every array of the result as JSON; a complex number is [re, im]
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    input: Input,
}

/// The numbers in a file, with the shape in which a command wants them.
pub(super) struct Data {
    pub values: Values,
    pub packing: Packing,
}

impl Data {
    pub fn block(&self) -> Block<'_> {
        unpacked(self.values.bytes(), &self.packing)
    }
}

/// `bytes` must hold all that `packing` describes.
pub(super) fn unpacked<'a>(bytes: &'a [u8], packing: &Packing) -> Block<'a> {
    Block::from_bytes(
        bytes,
        packing.number_type,
        packing.big_endian,
        &packing.shape,
        packing.fortran_order,
    )
    .expect("the lengths agree")
}

/// How a command wants a SigMF recording, which holds samples × channels.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Recording {
    AsStored,
    TimeLast,
    /// As stored, but one channel has no mode of its own.
    Squeezed,
}

impl Files {
    /// Checks the output and any tracker's `state` against all inputs, then reads the data.
    pub fn open(
        &self,
        recording: Recording,
        other_inputs: &[&Option<PathBuf>],
        state: &Option<PathBuf>,
    ) -> Outcome<Data> {
        let recorded = sigmf::is_recording(&self.input.data);
        let read = self.input.paths();
        let inputs: Vec<&Path> = read
            .iter()
            .chain(other_inputs.iter().copied().flatten())
            .map(PathBuf::as_path)
            .collect();
        self.outputs.check(
            &[(Content::Results, self.output.as_ref()), (Content::Tracker, state.as_ref())],
            &inputs,
        )?;
        if let Some(path) = &self.output {
            check_name(path)?;
        }
        let values = self.input.read()?.values;
        let mut packing = values.packing().clone();
        if recorded && recording == Recording::TimeLast {
            packing.shape.reverse();
            packing.fortran_order = true;
        } else if recorded && recording == Recording::Squeezed && packing.shape[1] == 1 {
            packing.shape.pop();
        }
        Ok(Data { values, packing })
    }

    /// Prints the warnings of an estimate, and goes on as [`Files::finish`]. The table also says
    /// what is not significant, and the aliases if there are any.
    pub fn report(&self, found: impl polyad_signal::Outputs, shown: &[&str]) -> Outcome {
        console::warn(found.warnings());
        let arrays = found.outputs();
        let matters = |(name, numbers): &&(&str, Numbers)| match numbers {
            Numbers::Real(flags) if *name == "significant" => flags.iter().any(|&flag| flag == 0.0),
            Numbers::Real(angles) => name.contains("alias") && !angles.is_empty(),
            Numbers::Complex(_) => false,
        };
        let extra = arrays.iter().filter(matters).map(|array| array.0);
        let shown: Vec<&str> = shown.iter().copied().chain(extra).collect();
        self.finish(arrays, &shown, &[])
    }

    /// Saves the arrays, and prints them as JSON with the `facts`. Otherwise it prints the facts,
    /// and a table of the arrays in `shown`, which have a row for each component.
    pub fn finish(&self, arrays: Named, shown: &[&str], facts: &[(&str, Value)]) -> Outcome {
        if let Some(path) = &self.output {
            polyad_io::save_arrays(path, &stored(&arrays))?;
        }
        if self.json {
            let facts = facts.iter().map(|(name, value)| (name.to_string(), value.clone()));
            let arrays = arrays.iter().map(|(name, numbers)| (name.to_string(), json(numbers)));
            return console::json(&facts.chain(arrays).collect::<Map<_, _>>());
        }
        for (name, value) in facts {
            console::result(format_args!(
                "{name}: {}",
                value.as_str().map_or(value.to_string(), Into::into)
            ))?;
        }
        let table = table(&arrays, shown);
        if table.rows.iter().flatten().next().is_none() {
            return console::result("nothing stands out from the noise");
        }
        console::result(table)
    }
}

pub(super) fn check_name(path: &Path) -> Outcome {
    require!(
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npz")),
        "the output {} holds several arrays, so its name must end in .npz",
        path.display()
    );
    Ok(())
}

pub(super) fn stored(arrays: &Named) -> Vec<(String, Values)> {
    let store = |numbers: &Numbers| match numbers {
        Numbers::Real(array) => Values::from_array(array),
        Numbers::Complex(array) => Values::from_array(array),
    };
    arrays.iter().map(|(name, numbers)| (name.to_string(), store(numbers))).collect()
}

pub(super) fn json(numbers: &Numbers) -> Value {
    fn nest<T: Field>(array: ArrayViewD<'_, T>) -> Value {
        match array.first() {
            Some(value) if array.ndim() == 0 && T::COMPLEX => [value.re(), value.im()].into(),
            Some(value) if array.ndim() == 0 => value.re().into(),
            _ => array.outer_iter().map(nest).collect(),
        }
    }
    match numbers {
        Numbers::Real(array) => nest(array.view()),
        Numbers::Complex(array) => nest(array.view()),
    }
}

fn table(arrays: &Named, shown: &[&str]) -> Table {
    let complex = |value: &c64| {
        format!(
            "{}{}{}i",
            text::number(value.re),
            if value.im < 0.0 { '-' } else { '+' },
            text::number(value.im.abs())
        )
    };
    let mut table = Table::default();
    for (name, numbers) in
        shown.iter().filter_map(|name| arrays.iter().find(|array| array.0 == *name))
    {
        let cells = match numbers {
            Numbers::Real(array) => {
                array.map(|&value| if value.is_nan() { String::new() } else { text::number(value) })
            }
            Numbers::Complex(array) => array.map(complex),
        };
        table.columns.push(name.to_string());
        table.rows.resize(cells.shape()[0], Vec::new());
        for (row, cells) in table.rows.iter_mut().zip(cells.outer_iter()) {
            row.push(
                cells
                    .iter()
                    .filter(|cell| !cell.is_empty())
                    .cloned()
                    .collect::<Vec<_>>()
                    .join(", ")
                    .into(),
            );
        }
    }
    table
}
