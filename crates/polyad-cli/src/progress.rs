//! The progress bar.

use std::ops::ControlFlow;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use polyad::{Observer, Progress, text};

use crate::interrupt;

/// Seconds between redraws, and before the first: a quick fit shows nothing.
const REDRAW: f64 = 0.1;

/// Draws a fit's progress on standard error, if that is a terminal.
pub struct Bar {
    bar: ProgressBar,
    drawn: f64,
}

impl Default for Bar {
    fn default() -> Self {
        // A fit cannot know how many iterations it needs, so the bar shows motion and no total.
        let frames = [
            "[==      ]",
            "[ ==     ]",
            "[  ==    ]",
            "[   ==   ]",
            "[    ==  ]",
            "[     == ]",
            "[      ==]",
            "",
        ];
        let style = ProgressStyle::default_spinner().tick_strings(&frames);
        Self {
            bar: ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear),
            drawn: 0.0,
        }
    }
}

impl Observer for Bar {
    fn observe(&mut self, progress: &Progress) -> ControlFlow<()> {
        if (progress.seconds - self.drawn).abs() >= REDRAW {
            self.drawn = progress.seconds;
            let error = if progress.error.is_nan() {
                String::new()
            } else {
                format!(", error {}", text::number(progress.error))
            };
            self.bar.set_message(format!(
                "{:.1} s, {}, iteration {}{error}",
                progress.seconds, progress.stage, progress.iteration
            ));
            self.bar.tick();
        }
        ControlFlow::Continue(())
    }
}

/// An observer that draws the bar and lets Ctrl-C end the fit with its best model.
pub(crate) fn watcher() -> impl Observer {
    let (mut bar, is_pressed) = (Bar::default(), interrupt::defer());
    move |progress: &Progress| {
        if is_pressed() { ControlFlow::Break(()) } else { bar.observe(progress) }
    }
}
