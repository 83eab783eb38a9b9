//! Which installed distribution a file belongs to, from the records that installers leave.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

/// The name and version of the distribution that installed `file`, such as `numpy 2.1.0`.
///
/// `None` for user code: a file that no record lists, or one installed from a local path, whose version
/// says nothing about its text.
pub(crate) fn distribution_of(file: &Path) -> Option<String> {
    let record = file.ancestors().skip(1).find_map(|root| record_of(root, file.strip_prefix(root).ok()?))?;
    let read = |name| fs::read(record.join(name)).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let source: Value = read("direct_url.json").ok().and_then(|text| text.parse().ok()).unwrap_or_default();
    // A conda package keeps the path at which it was built.
    let is_local = source["url"].as_str().is_some_and(|url| url.starts_with("file:"))
        && !read("INSTALLER").is_ok_and(|installer| installer.trim() == "conda");
    if is_local || source["dir_info"]["editable"] == true {
        return None;
    }
    let metadata = read("METADATA").or_else(|_| read("PKG-INFO")).ok()?;
    let header = |key| metadata.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
    let release = format!("{} {}", normalized(header("Name:")?), header("Version:")?);
    Some(match source["vcs_info"]["commit_id"].as_str() {
        Some(commit) => format!("{release} {commit}"),
        None => release,
    })
}

/// The metadata folder in `root` that claims `relative`.
fn record_of(root: &Path, relative: &Path) -> Option<PathBuf> {
    let parts: Vec<&str> = relative.iter().map(|part| part.to_str()).collect::<Option<_>>()?;
    let (path, top) = (parts.join("/"), parts.first()?.split('.').next()?);
    // Elsewhere, an `.egg-info` is what building a checkout leaves behind.
    let is_site = root.ends_with("site-packages") || root.ends_with("dist-packages");
    let mut records: Vec<String> = (fs::read_dir(root).ok()?)
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        .filter(|name| name.ends_with(".dist-info") || is_site && name.ends_with(".egg-info"))
        .collect();
    // The one named after the package is nearly always right, which spares reading the others.
    records.sort_by_cached_key(|name| (!normalized(name).contains(&normalized(top)), name.clone()));
    let claims = |record: &PathBuf| match fs::read_to_string(record.join("RECORD")) {
        Ok(files) => files.lines().any(|line| {
            line.trim_start_matches('"').strip_prefix(&path).is_some_and(|rest| rest.starts_with([',', '"']))
        }),
        // System package managers leave the list of files out.
        Err(_) => {
            is_site
                && fs::read_to_string(record.join("top_level.txt"))
                    .is_ok_and(|tops| tops.lines().any(|line| line == top))
        }
    };
    records.into_iter().map(|name| root.join(name)).find(claims)
}

fn normalized(name: &str) -> String {
    name.to_lowercase().replace(['_', '.'], "-")
}
