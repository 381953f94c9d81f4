//! The names of the methods that a study compares.

use polyad::{Error, Init, Loss, Options, Result, Solver};

/// The options of a method. A loss's name means the default solver under that loss. A solver's
/// name means that solver from one random start, under least squares unless it has its own loss.
///
/// ```
/// assert_eq!(polyad_study::method("als", 3)?.init, Some(polyad::Init::Random));
/// # Ok::<(), polyad::Error>(())
/// ```
pub fn method(name: &str, rank: usize) -> Result<Options> {
    let options = Options::new(rank).threads(1);
    match (name.parse::<Loss>(), name.parse::<Solver>()) {
        (Ok(Loss::Stable), _) | (Err(_), Err(_)) => {
            let losses = Loss::NAMES.iter().filter(|&&loss| loss != Loss::Stable.name());
            let known: Vec<&str> = losses.chain(&Solver::NAMES[1..]).copied().collect();
            Err(Error::Input(format!(
                "unknown method {name:?}; choose among: {}",
                known.join(", ")
            )))
        }
        (Ok(loss), _) => Ok(options.loss(loss)),
        (_, Ok(solver @ (Solver::Als | Solver::GaussNewton))) => {
            Ok(options.solver(solver).init(Init::Random).loss(Loss::L2))
        }
        (_, Ok(solver)) => Ok(options.solver(solver).init(Init::Random)),
    }
}
