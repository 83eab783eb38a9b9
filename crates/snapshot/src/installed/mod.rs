//! Which installed distribution a file belongs to, from what installers leave beside it.
//!
//! ```text
//! site-packages/                  a *site*: a folder on `sys.path`
//!     yaml/loader.py              `yaml` is this file's *top*
//!     PyYAML-6.0.dist-info/       a *distribution*, which *claims* the files in its RECORD
//! ```
//!
//! A file that no distribution claims is the user's. That answer is always safe, since the user's code is
//! entered. A file whose claimants cannot be told apart gets a release with a *doubt*, and is opaque.

mod distribution;
mod release;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use livescope_source::stamp::Stamp;

use distribution::{Distribution, normalized};
pub(crate) use release::Release;

/// The distributions that installed a file.
pub(crate) struct Installation {
    pub release: Release,
    pub site: PathBuf,
    distributions: Vec<Arc<Distribution>>,
}

impl Installation {
    /// Whether `file` was installed along with the one that was asked about.
    pub fn includes(&self, file: &Path) -> bool {
        relative(file, &self.site).is_some_and(|path| self.distributions.iter().any(|it| it.lists(&path)))
    }

    /// The `.dist-info` and `.egg-info` entries, which every installation writes anew.
    pub fn metadata_paths(&self) -> impl Iterator<Item = &Path> {
        self.distributions.iter().map(|distribution| &*distribution.path)
    }
}

/// What has been read of each site. A site is read again once an entry has come or gone.
pub(crate) struct Sites(BTreeMap<PathBuf, Site>);

struct Site {
    stamp: Stamp,
    /// The names of its `.dist-info` and `.egg-info` entries.
    entries: Vec<String>,
    /// The distributions that may have files under a top: those named after it (`true`), or the others.
    by_top: BTreeMap<(String, bool), Vec<Arc<Distribution>>>,
}

impl Sites {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// `file` holds the module called `module`. `None` is user code.
    ///
    /// For a user's file this costs one `stat`, of the folder from which the module was imported.
    pub fn installation_of(&mut self, module: &str, file: &Path) -> Option<Installation> {
        let is_package = file.file_name()?.as_encoded_bytes().starts_with(b"__init__.");
        let depth = module.split('.').count() + usize::from(is_package);
        // A distribution may put one of its own folders on the path, so the usual sites are tried too.
        let mut sites = file.ancestors().enumerate().filter(|&(up, it)| up == depth || is_site_packages(it));
        sites.find_map(|(_, site)| {
            let path = relative(file, site)?;
            let claimants = self.site(site)?.claimants(site, &path);
            (!claimants.is_empty()).then(|| choose(site, &path, claimants))
        })?
    }

    fn site(&mut self, folder: &Path) -> Option<&mut Site> {
        let stamp = Stamp::of(&fs::metadata(folder).ok()?);
        if self.0.get(folder).is_none_or(|site| site.stamp != stamp) {
            // Elsewhere, an `.egg-info` is what building a checkout leaves behind.
            let takes_eggs = is_site_packages(folder);
            let mut entries: Vec<String> = (fs::read_dir(folder).ok()?)
                .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
                .filter(|name| name.ends_with(".dist-info") || takes_eggs && name.ends_with(".egg-info"))
                // pip gives this mark to what it is about to remove.
                .filter(|name| !name.starts_with('~'))
                .collect();
            entries.sort_unstable();
            self.0.insert(folder.into(), Site { stamp, entries, by_top: BTreeMap::new() });
        }
        self.0.get_mut(folder).filter(|site| !site.entries.is_empty())
    }
}

impl Site {
    /// The distributions that claim `path`, with any other versions of the same projects.
    fn claimants(&mut self, folder: &Path, path: &str) -> Vec<Arc<Distribution>> {
        let top = top_of(path);
        // One that is named after the top is nearly always right, which spares reading the others.
        for is_named in [true, false] {
            let candidates = self.by_top.entry((top.into(), is_named)).or_insert_with(|| {
                let name = normalized(top.trim_start_matches('_'));
                let entries = self.entries.iter().filter(|it| normalized(it).contains(&name) == is_named);
                entries
                    .filter_map(|entry| Distribution::read(folder.join(entry), top).map(Arc::new))
                    .collect()
            });
            let projects = candidates.iter().filter(|it| it.claims(folder, path)).map(|it| &it.project);
            let projects: Vec<_> = projects.collect();
            if !projects.is_empty() {
                return candidates.iter().filter(|it| projects.contains(&&it.project)).cloned().collect();
            }
        }
        Vec::new()
    }
}

/// Decides between the claimants of `path`. An upgrade may have left the old metadata behind, and projects
/// may share a file or overwrite each other's. Those whose recorded hashes all hold are really installed.
fn choose(site: &Path, path: &str, mut distributions: Vec<Arc<Distribution>>) -> Option<Installation> {
    let mut is_sure = distributions.iter().all(|it| it.release == distributions[0].release);
    if !is_sure {
        let intact: Vec<_> = distributions.iter().filter(|it| it.is_intact(site)).cloned().collect();
        if !intact.is_empty() {
            (distributions, is_sure) = (intact, true);
        }
    }
    let is_theirs = |it: &Arc<Distribution>| it.claims(site, path) && !it.has_edited(site, path);
    distributions.iter().any(is_theirs).then_some(())?;
    let mut releases = distributions.iter().map(|it| it.release.clone()).collect::<Option<Vec<_>>>()?;
    releases.sort_unstable();
    releases.dedup();
    let release = match &releases[..] {
        [only] => only.clone(),
        _ => {
            let names = releases.iter().map(|release| &**release).collect::<Vec<_>>().join(" and ");
            let release = Release::from(&*names);
            if is_sure {
                release
            } else {
                release.doubted(format!("a library whose files may be from any of {names}"))
            }
        }
    };
    Some(Installation { release, site: site.into(), distributions })
}

fn is_site_packages(folder: &Path) -> bool {
    folder.ends_with("site-packages") || folder.ends_with("dist-packages")
}

/// The path as a RECORD spells it.
fn relative(file: &Path, site: &Path) -> Option<String> {
    let parts = file.strip_prefix(site).ok()?.iter().map(|part| part.to_str());
    Some(parts.collect::<Option<Vec<_>>>()?.join("/"))
}

fn top_of(path: &str) -> &str {
    path.split(['/', '.']).next().unwrap_or(path)
}
