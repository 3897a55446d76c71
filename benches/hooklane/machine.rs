//! What processes use, from Linux's `/proc`. Elsewhere all of it reads as zero.

use std::fs;

const TICKS_PER_SECOND: f64 = 100.0;

fn read(pid: u32, file: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default()
}

/// The sum of some fields of `stat`, counted from the one after the program's name.
fn ticks(pid: u32, fields: std::ops::Range<usize>) -> f64 {
    let stat = read(pid, "stat");
    let all = stat.rsplit(") ").next().unwrap_or_default().split(' ');
    all.take(fields.end).skip(fields.start).filter_map(|it| it.parse::<f64>().ok()).sum()
}

pub fn cpu_seconds(pid: u32) -> f64 {
    ticks(pid, 11..13) / TICKS_PER_SECOND
}

/// With that of its children, those that have ended included.
pub fn family_cpu_seconds(pid: u32) -> f64 {
    let all = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|it| it.file_name().to_str()?.parse().ok());
    let children = all.filter(|other| ticks(*other, 1..2) == f64::from(pid));
    ticks(pid, 11..15) / TICKS_PER_SECOND + children.map(cpu_seconds).sum::<f64>()
}

fn megabytes(pid: u32, field: &str) -> f64 {
    let status = read(pid, "status");
    let value = status.lines().find_map(|line| {
        line.strip_prefix(field)?.trim_end_matches("kB").trim().parse::<f64>().ok()
    });
    value.unwrap_or_default() * 1024.0 / 1e6
}

pub fn resident_megabytes(pid: u32) -> f64 {
    megabytes(pid, "VmRSS:")
}

pub fn peak_megabytes(pid: u32) -> f64 {
    megabytes(pid, "VmHWM:")
}

pub fn descriptors(pid: u32) -> usize {
    fs::read_dir(format!("/proc/{pid}/fd")).map_or(0, Iterator::count)
}
