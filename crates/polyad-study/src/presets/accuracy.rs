//! Accuracy beside the Cramér-Rao bound, against the noise and against the rank.

use polyad::{Answer, Result, generic_uniqueness};

use crate::{Control, Findings, Study};

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.into()).collect()
}

pub(super) fn against_snr(control: &Control<'_>) -> Result<Findings> {
    let study = Study {
        fields: names(&["complex"]),
        snr: vec![0.0, 10.0, 20.0, 30.0, 40.0],
        methods: names(&["als", "alternating-lp", "weighted-median", "auto"]),
        trials: 40,
        ..Study::default()
    };
    Ok(Findings { title: "Error against SNR".into(), ..study.run(None, control)? })
}

pub(super) fn against_rank(control: &Control<'_>) -> Result<Findings> {
    let study = Study {
        shapes: vec![vec![4, 4, 20]],
        ranks: (1..=10).collect(),
        noises: names(&["gaussian"]),
        levels: vec![0.05],
        methods: names(&["als", "l2"]),
        trials: 60,
        ..Study::default()
    };
    let mut findings = study.run(None, control)?;
    let unique = |&rank: &usize| {
        generic_uniqueness(&study.shapes[0], rank)
            .is_ok_and(|found| found.verdict == Answer::Unique)
    };
    let limit = study.ranks.iter().copied().filter(unique).max().unwrap_or(1);
    findings.method += &format!(" The model is generically unique up to rank {limit}.");
    // The tensor stays well determined after its factors have stopped being so.
    let mut factors =
        crate::Figure::new("The factors' error", "rank", "1 − congruence of the worst component")
            .log_y();
    let column = findings
        .table
        .columns
        .iter()
        .position(|name| name == "congruence")
        .expect("a study has this column");
    for (at, name) in study.methods.iter().enumerate() {
        let rows =
            findings.table.rows.iter().skip(at).step_by(study.methods.len()).zip(&study.ranks);
        let error = |cell: &crate::Cell| {
            if let crate::Cell::Number(congruence) = cell { 1.0 - congruence } else { f64::NAN }
        };
        factors.add(
            name,
            crate::Style::Line,
            rows.map(|(row, &rank)| (rank as f64, error(&row[column]))),
        );
    }
    findings.figures.push(factors);
    Ok(Findings { title: "Error as the rank nears the limit of uniqueness".into(), ..findings })
}
