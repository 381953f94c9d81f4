//! `.tns` text. The Tensor Toolbox writes a word, the number of modes, the shape, and then all the
//! values or a list of entries. FROSTT has only the list: indices from 1 and a value on each line.

use std::io::{self, Write};
use std::path::Path;

use polyad::{Sparse, text};

use super::sparse::{Entries, narrow};
use super::{Direction, ReadOptions, extension};
use crate::error::{Parsed, fault};
use crate::{Dataset, Values, limits};

/// A line that is not empty or a comment, with its number.
type Line<'a> = (usize, &'a str);

fn value(line: usize, word: &str) -> Parsed<f64> {
    // Words are parted by spaces, so a comma can only be a decimal mark.
    let value = word.parse().or_else(|_| word.replacen(',', ".", 1).parse());
    value.map_err(|_| fault!("line {line} has {word:.40}, which is not a number"))
}

fn count(line: usize, word: &str) -> Parsed<usize> {
    let whole = word.parse().ok();
    // `numpy.savetxt` writes indices as 1.000e+00.
    let whole = whole.or_else(|| super::toolbox::counts(&[word.parse().ok()?], 0)?.pop());
    whole.ok_or_else(|| fault!("line {line} has {word:.40}, where a whole number is needed"))
}

fn counts(line: Option<Line<'_>>) -> Parsed<Vec<usize>> {
    let (line, text) = line.ok_or_else(|| fault!("the file is cut short in its header"))?;
    text.split_whitespace().map(|word| count(line, word)).collect()
}

/// Whether a file begins as the Tensor Toolbox's do: with its word, and the number of modes.
pub(crate) fn recognizes(bytes: &[u8]) -> bool {
    let head = super::decode(&bytes[..bytes.len().min(64)], encoding_rs::UTF_8);
    let mut lines = head.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    matches!(lines.next(), Some("tensor" | "matrix" | "sptensor" | "ktensor"))
        && lines.next().is_some_and(|modes| modes.parse::<usize>().is_ok())
}

pub(crate) fn read(text: &str, options: &ReadOptions) -> Parsed<Dataset> {
    let ends = if text.contains('\n') { '\n' } else { '\r' };
    let content = text.split(ends).map(|line| line.split(['#', '%']).next().unwrap_or("").trim());
    let lines = (1..).zip(content).filter(|(_, line)| !line.is_empty());
    let mut rest = lines.clone();
    let Some(first) = rest.next() else { return Err(fault!("the file holds no entries")) };
    let word = first.1.to_lowercase();
    match word.as_str() {
        "tensor" | "matrix" | "sptensor" => {
            let (modes, shape) = (counts(rest.next())?, counts(rest.next())?);
            if modes != [shape.len()] {
                return Err(fault!("the header's number of modes does not match its shape"));
            }
            if word == "sptensor" {
                let stated = counts(rest.next())?.first().copied();
                return sparse(rest, Some(shape), stated, options);
            }
            let order =
                if word == "tensor" { Some(Direction::Columns) } else { options.matrix_order };
            let mut data = dense(rest, &shape, order.unwrap_or(Direction::Rows))?;
            data.notes.extend(order.is_none().then(|| {
                "read the matrix row by row, as pyttb writes it; for one that MATLAB wrote column by column, give --matrix-order columns (matrix_order= in Python)".into()
            }));
            Ok(data)
        }
        "ktensor" => Err(fault!("this is a model, not data; export full(x)")),
        // Some add a header to FROSTT's list: the numbers of modes and of entries, then the shape.
        _ => match counts(Some(first)).as_deref() {
            Ok(&[modes, ref stated @ ..]) if stated.len() <= 1 => {
                let shape = counts(rest.next())?;
                if shape.len() != modes {
                    return Err(fault!(
                        "line {} is no header, and no entry of two or more modes",
                        first.0
                    ));
                }
                sparse(rest, Some(shape), stated.first().copied(), options)
            }
            _ => sparse(lines, None, None, options),
        },
    }
}

fn mismatch(stated: impl std::fmt::Display, found: usize) -> crate::error::Fault {
    fault!(
        "the header promises {stated} values, but {found} follow; the file is cut short or damaged"
    )
}

fn dense<'a>(
    lines: impl Iterator<Item = Line<'a>>,
    shape: &[usize],
    order: Direction,
) -> Parsed<Dataset> {
    let values =
        lines.flat_map(|(line, text)| text.split_whitespace().map(move |word| value(line, word)));
    let values = values.collect::<Parsed<Vec<_>>>()?;
    if values.len() != limits::entries(shape)? {
        return Err(mismatch(text::shape(shape), values.len()));
    }
    let values = Values::from_reals(values, shape);
    Ok(if order == Direction::Columns { values.in_columns(shape)? } else { values }.into())
}

fn sparse<'a>(
    lines: impl Iterator<Item = Line<'a>> + Clone,
    shape: Option<Vec<usize>>,
    stated: Option<usize>,
    options: &ReadOptions,
) -> Parsed<Dataset> {
    let (mut indices, mut values, mut words) = (Vec::new(), Vec::new(), Vec::new());
    let mut modes = shape.as_ref().map(Vec::len);
    for (line, text) in lines.clone() {
        words.clear();
        words.extend(text.split_whitespace());
        let modes = *modes.get_or_insert(words.len().max(3) - 1);
        if words.len() != modes + 1 {
            return Err(fault!(
                "line {line} does not have {modes} indices and a value, parted by spaces; the file is cut short or damaged"
            ));
        }
        for word in &words[..modes] {
            indices.push(narrow(count(line, word)?));
        }
        values.push(value(line, words[modes])?);
    }
    if let Some(stated) = stated.filter(|&stated| stated != values.len()) {
        return Err(mismatch(stated, values.len()));
    }
    let place = |entry| format!("line {}", lines.clone().nth(entry).map_or(0, |line| line.0));
    Entries { shape, modes: modes.unwrap_or(0), indices, values, base: None }.read(options, &place)
}

/// Whether a name ends in `.tns` or `.tns.gz`.
pub(crate) fn is_named(path: &Path) -> bool {
    let is_packed = extension(path) == "gz";
    (if is_packed { extension(&path.with_extension("")) } else { extension(path) }) == "tns"
}

/// Has `content` write to `out`, through gzip if the `path` asks for that.
pub(crate) fn write_file(
    out: &mut impl Write,
    path: &Path,
    content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    if extension(path) != "gz" {
        return content(out);
    }
    let mut packed = io::BufWriter::new(flate2::write::GzEncoder::new(out, Default::default()));
    content(&mut packed)?;
    packed.into_inner()?.finish().map(drop)
}

fn write_header(out: &mut dyn Write, word: &str, shape: &[usize]) -> io::Result<()> {
    let shape: Vec<String> = shape.iter().map(usize::to_string).collect();
    writeln!(out, "{word}\n{}\n{}", shape.len(), shape.join(" "))
}

/// Writes a list in the Tensor Toolbox's sparse form.
pub(crate) fn write_list(out: &mut dyn Write, list: &Sparse) -> io::Result<()> {
    write_header(out, "sptensor", list.shape())?;
    let mut written = writeln!(out, "{}", list.len());
    list.for_each(|index, value| {
        if written.is_ok() {
            let indices = index.iter().try_for_each(|at| write!(out, "{} ", at + 1));
            written = indices.and_then(|()| writeln!(out, "{value:?}"));
        }
    });
    written
}

/// Writes real values in the Tensor Toolbox's dense form.
pub(crate) fn write(out: &mut dyn Write, values: &Values) -> io::Result<()> {
    write_header(out, "tensor", values.shape())?;
    let columns = values.clone().transposed().block().to_vec::<f64>();
    columns.iter().try_for_each(|value| writeln!(out, "{value:?}"))
}
