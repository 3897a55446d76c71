//! Prints rows of a Markdown table as they are measured, and remembers whether each met its target.

pub struct Report {
    chosen: Vec<String>,
    offered: Vec<String>,
    passed: bool,
}

pub fn median<T>(mut runs: Vec<T>, by: impl Fn(&T) -> f64) -> T {
    runs.sort_by(|a, b| by(a).total_cmp(&by(b)));
    runs.swap_remove(runs.len() / 2)
}

/// The value below which this share of the sorted values lie.
pub fn percentile(sorted: &[f64], share: f64) -> f64 {
    sorted[((sorted.len() - 1) as f64 * share) as usize]
}

impl Report {
    pub fn new(chosen: Vec<String>) -> Self {
        Self { chosen, offered: Vec::new(), passed: true }
    }

    pub fn wants(&mut self, name: &str) -> bool {
        self.offered.push(name.into());
        self.chosen.is_empty() || self.chosen.iter().any(|it| it == name)
    }

    pub fn passed(&self) -> bool {
        if let Some(name) = self.chosen.iter().find(|name| !self.offered.contains(name)) {
            panic!("`{name}` is none of {}", self.offered.join(", "));
        }
        self.passed
    }

    pub fn header(&self, columns: &[&str]) {
        println!("\n| {} | Met |\n|{}---|", columns.join(" | "), "---|".repeat(columns.len()));
    }

    pub fn row(&mut self, cells: &[&str], met: bool) {
        self.passed &= met;
        println!("| {} | {} |", cells.join(" | "), if met { "yes" } else { "NO" });
    }
}
