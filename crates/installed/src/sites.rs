//! The distributions in each folder on `sys.path`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use livescope_source::stamp::Stamp;

use crate::Release;
use crate::distribution::{Distribution, short};
use crate::requirements::normalized;

/// The distributions that installed a file or a project. There is usually one.
pub struct Installation {
    /// What stands for their code in a key.
    pub release: Release,
    /// The folder that they were installed into.
    pub site: PathBuf,
    distributions: Vec<Arc<Distribution>>,
}

impl Installation {
    /// Picks those of `distributions` that are really installed. An upgrade may have left the old metadata behind,
    /// and projects may share a file or overwrite each other's. The recorded hashes decide.
    fn of(site: &Path, mut distributions: Vec<Arc<Distribution>>) -> Self {
        // Some packagers keep an `.egg-info` beside the `.dist-info` of the same version.
        let hashed: Vec<_> = distributions.iter().filter(|it| it.has_hashes()).cloned().collect();
        distributions.retain(|it| {
            it.has_hashes()
                || !hashed.iter().any(|other| (&other.project, &other.version) == (&it.project, &it.version))
        });
        let mut is_sure = distributions.iter().all(|it| it.release == distributions[0].release);
        if !is_sure {
            let intact: Vec<_> = distributions.iter().filter(|it| it.is_intact(site)).cloned().collect();
            if !intact.is_empty() {
                (distributions, is_sure) = (intact, true);
            }
        }
        let releases: BTreeSet<_> = distributions.iter().map(|it| &it.release).collect();
        let names = releases.iter().map(|release| &***release).collect::<Vec<_>>().join(" and ");
        let release = match releases.len() {
            1 => distributions[0].release.clone(),
            _ if is_sure => Release::from(&*names),
            _ => Release::from(&*names).doubted(format!("a library whose files may be from any of {names}")),
        };
        Self { release, site: site.into(), distributions }
    }

    /// Whether the file at `path` is a library's, as it was installed.
    fn owns(&self, path: &str) -> bool {
        let mut distributions = self.distributions.iter();
        !distributions.clone().any(|it| it.is_local)
            && distributions.any(|it| it.claims(&self.site, path) && !it.has_edited(&self.site, path))
    }

    /// Whether `file` is one of its files.
    pub fn includes(&self, file: &Path) -> bool {
        relative(file, &self.site).is_some_and(|path| self.distributions.iter().any(|it| it.lists(&path)))
    }

    /// The `.dist-info` and `.egg-info` entries, which every installation writes anew.
    pub fn metadata_paths(&self) -> impl Iterator<Item = &Path> {
        self.distributions.iter().map(|distribution| &*distribution.path)
    }
}

/// The installed distributions that an installation requires, directly or through others.
pub struct Required {
    /// In the order of their names.
    pub installations: Vec<Installation>,
    /// A digest of their releases, if there are any.
    pub(crate) digest: Option<String>,
    /// Set once the loaded modules are known to be these releases.
    #[cfg_attr(not(feature = "python"), allow(dead_code))]
    pub(crate) is_loaded_version: AtomicBool,
}

/// What has been read of each site. A site is read again once an entry has been added or removed.
#[derive(Default)]
pub struct Sites {
    sites: BTreeMap<PathBuf, Site>,
    /// By the metadata paths of the installation, followed by the sites that were searched.
    required: BTreeMap<Vec<PathBuf>, Arc<Required>>,
}

struct Site {
    stamp: Stamp,
    /// The names of its `.dist-info` and `.egg-info` entries.
    entries: Vec<String>,
    /// The distributions that may have files under a top: those named after it (`true`), or the others.
    by_top: BTreeMap<(String, bool), Vec<Arc<Distribution>>>,
    /// The distributions of each project that has been asked for. There is usually one, or none.
    by_project: BTreeMap<String, Vec<Arc<Distribution>>>,
}

impl Sites {
    /// Nothing is read until a file is asked about.
    pub const fn new() -> Self {
        Self { sites: BTreeMap::new(), required: BTreeMap::new() }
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
            (!claimants.is_empty())
                .then(|| Some(Installation::of(site, claimants)).filter(|it| it.owns(&path)))
        })?
    }

    /// What `installation` requires. As with an import, the first folder of `search_path` that has a project wins.
    ///
    /// A repeated call costs one `stat` for each folder.
    pub fn required_by(&mut self, installation: &Installation, search_path: &[PathBuf]) -> Arc<Required> {
        let folders = search_path.iter().chain([&installation.site]);
        let folders: Vec<_> = folders.filter(|folder| self.site(folder).is_some()).cloned().collect();
        let key = installation.metadata_paths().map(PathBuf::from).chain(folders.iter().cloned()).collect();
        if let Some(known) = self.required.get(&key) {
            return known.clone();
        }
        let installations = self.find_required(installation, &folders);
        let releases: Vec<_> = installations.iter().map(|it| &*it.release).collect();
        let digest = (!releases.is_empty()).then(|| short(&blake3::hash(releases.join("\n").as_bytes())));
        let required = Arc::new(Required { installations, digest, is_loaded_version: false.into() });
        self.required.insert(key, required.clone());
        required
    }

    fn find_required(&mut self, installation: &Installation, folders: &[PathBuf]) -> Vec<Installation> {
        let (mut found, mut seen) = (BTreeMap::new(), BTreeSet::new());
        let mut waiting: Vec<_> = installation.distributions.iter().map(|it| (it.clone(), None)).collect();
        while let Some((distribution, extra)) = waiting.pop() {
            if !seen.insert((distribution.path.clone(), extra.clone())) {
                continue;
            }
            for requirement in distribution.requirements.iter().filter(|it| it.applies_to(extra.as_ref())) {
                let project = &requirement.project;
                let in_site = |folder: &PathBuf| self.sites.get_mut(folder)?.installation_of(folder, project);
                let installed =
                    found.entry(project.clone()).or_insert_with(|| folders.iter().find_map(in_site));
                for required in installed.iter().flat_map(|it| &it.distributions) {
                    let extras = requirement.extras.iter().cloned().map(Some).chain([None]);
                    waiting.extend(extras.map(|extra| (required.clone(), extra)));
                }
            }
        }
        found.into_values().flatten().collect()
    }

    fn site(&mut self, folder: &Path) -> Option<&mut Site> {
        let stamp = Stamp::of(&fs::metadata(folder).ok()?);
        if self.sites.get(folder).is_none_or(|site| site.stamp != stamp) {
            // Elsewhere, an `.egg-info` is what building a checkout leaves behind.
            let takes_eggs = is_site_packages(folder);
            let mut entries: Vec<String> = (fs::read_dir(folder).ok()?)
                .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
                .filter(|name| name.ends_with(".dist-info") || takes_eggs && name.ends_with(".egg-info"))
                // pip gives this mark to what it is about to remove.
                .filter(|name| !name.starts_with('~'))
                .collect();
            entries.sort_unstable();
            if !entries.is_empty() {
                self.required.clear();
            }
            self.sites.insert(
                folder.into(),
                Site { stamp, entries, by_top: BTreeMap::new(), by_project: BTreeMap::new() },
            );
        }
        self.sites.get_mut(folder).filter(|site| !site.entries.is_empty())
    }
}

impl Site {
    /// An installer names an entry `project-version.dist-info`.
    fn installation_of(&mut self, folder: &Path, project: &str) -> Option<Installation> {
        let distributions = self.by_project.entry(project.into()).or_insert_with(|| {
            let is_its = |entry: &&String| {
                let name = normalized(entry);
                let rest = name.strip_prefix(project).and_then(|rest| rest.strip_prefix('-'));
                rest.is_some_and(|rest| {
                    rest == "egg-info" || rest.starts_with(|it: char| it.is_ascii_digit())
                })
            };
            let read =
                self.entries.iter().filter(is_its).filter_map(|it| Distribution::read(folder.join(it), None));
            read.filter(|it| it.project == project).map(Arc::new).collect()
        });
        (!distributions.is_empty()).then(|| Installation::of(folder, distributions.clone()))
    }

    /// The distributions that claim `path`, with any other versions of the same projects.
    fn claimants(&mut self, folder: &Path, path: &str) -> Vec<Arc<Distribution>> {
        let top = top_of(path);
        // Try the distributions that are named after the top first. That nearly always succeeds, and avoids reading
        // the others.
        for is_named in [true, false] {
            let candidates = self.by_top.entry((top.into(), is_named)).or_insert_with(|| {
                let name = normalized(top.trim_start_matches('_'));
                let entries = self.entries.iter().filter(|it| normalized(it).contains(&name) == is_named);
                entries
                    .filter_map(|entry| Distribution::read(folder.join(entry), Some(top)).map(Arc::new))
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

fn is_site_packages(folder: &Path) -> bool {
    folder.ends_with("site-packages") || folder.ends_with("dist-packages")
}

/// The path as a RECORD spells it.
fn relative(file: &Path, site: &Path) -> Option<String> {
    let parts = file.strip_prefix(site).ok()?.iter().map(|part| part.to_str());
    Some(parts.collect::<Option<Vec<_>>>()?.join("/"))
}

pub(crate) fn top_of(path: &str) -> &str {
    path.split(['/', '.']).next().unwrap_or(path)
}
