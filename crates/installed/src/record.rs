//! `RECORD`: the files that a distribution installed, with their hashes.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::Digest;

/// The modules that a distribution installed, by their path in the site.
pub(crate) struct Record {
    modules: BTreeMap<Box<str>, Option<Hash>>,
    /// One digest of the recorded hashes of modules and data files. `None` unless every module has a hash.
    pub digest: Option<blake3::Hash>,
}

/// A hash as `RECORD` writes it: `algorithm=base64`.
pub(crate) struct Hash(Box<str>);

impl Record {
    /// Each line is `path,hash,size`. Only the path can need CSV's quotes.
    pub fn parse(text: &str) -> Self {
        Self::of(text.lines().filter_map(|line| {
            let mut fields = line.rsplitn(3, ',').skip(1);
            let hash = fields.next()?;
            Some((fields.next()?.trim_matches('"'), hash))
        }))
    }

    /// From paths and hashes. A missing hash is empty.
    pub fn of<'a>(rows: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let mut rows: Vec<_> = rows.map(|(path, hash)| (path.replace('\\', "/"), hash)).collect();
        rows.retain(|(path, _)| !is_written_by_installer(path));
        rows.sort_unstable();
        let (mut listing, mut modules) = (String::new(), Vec::new());
        for (path, hash) in rows {
            listing.extend([&path, "\0", hash.trim_end_matches('='), "\n"]);
            if [".py", ".so", ".pyd"].iter().any(|suffix| path.ends_with(suffix)) {
                modules.push((path.into(), hash.contains('=').then(|| Hash(hash.into()))));
            }
        }
        let is_hashed = modules.iter().all(|(_, hash)| hash.is_some());
        let digest = is_hashed.then(|| blake3::hash(listing.as_bytes()));
        Self { modules: modules.into_iter().collect(), digest }
    }

    pub fn lists(&self, path: &str) -> bool {
        self.modules.contains_key(path)
    }

    pub fn hash(&self, path: &str) -> Option<&Hash> {
        self.modules.get(path)?.as_ref()
    }

    /// Whether every module has a hash, and matches it.
    pub fn is_intact(&self, site: &Path) -> bool {
        let mut modules = self.modules.iter();
        modules.all(|(path, hash)| hash.as_ref().is_some_and(|hash| hash.matches(&site.join(&**path))))
    }
}

/// Such files differ between two installations of one wheel. Scripts name the interpreter.
fn is_written_by_installer(path: &str) -> bool {
    let folder = path.split_once('/').map_or("", |(folder, _)| folder);
    path.contains("__pycache__/")
        || folder == ".."
        || folder.ends_with(".dist-info")
        || matches!(folder, "bin" | "Scripts") && !path.ends_with("/__init__.py")
}

impl Hash {
    /// False also if the algorithm is unknown, since the file may then have been edited.
    pub fn matches(&self, file: &Path) -> bool {
        let Some((algorithm, recorded)) = self.0.split_once('=') else { return false };
        let Some(found) = fs::read(file).ok().and_then(|bytes| digest(algorithm, &bytes)) else {
            return false;
        };
        // The specification asks for base64 without padding. Some build tools pad it, or write hexadecimal.
        recorded.trim_end_matches('=') == URL_SAFE_NO_PAD.encode(&found)
            || recorded == found.iter().map(|byte| format!("{byte:02x}")).collect::<String>()
    }
}

fn digest(algorithm: &str, bytes: &[u8]) -> Option<Vec<u8>> {
    Some(match algorithm {
        "blake2b" => blake2::Blake2b512::digest(bytes).to_vec(),
        "blake2s" => blake2::Blake2s256::digest(bytes).to_vec(),
        "md5" => md5::Md5::digest(bytes).to_vec(),
        "sha1" => sha1::Sha1::digest(bytes).to_vec(),
        "sha224" => sha2::Sha224::digest(bytes).to_vec(),
        "sha256" => sha2::Sha256::digest(bytes).to_vec(),
        "sha384" => sha2::Sha384::digest(bytes).to_vec(),
        "sha512" => sha2::Sha512::digest(bytes).to_vec(),
        "sha3_224" => sha3::Sha3_224::digest(bytes).to_vec(),
        "sha3_256" => sha3::Sha3_256::digest(bytes).to_vec(),
        "sha3_384" => sha3::Sha3_384::digest(bytes).to_vec(),
        "sha3_512" => sha3::Sha3_512::digest(bytes).to_vec(),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digest_covers_the_wheel_and_not_the_installer() {
        let digest = |text: &str| Record::parse(text).digest;
        let wheel = "lib/a.py,sha256=A,1\nlib/table.csv,sha256=B,1\n";
        let installed = "lib/table.csv,sha256=B,1\r\n../../bin/lib,sha256=C,1\r\nbin/lib,sha256=C,1\r\n\
            lib/__pycache__/a.pyc,,\r\nlib-1.dist-info/INSTALLER,sha256=D,1\r\n\"lib/a.py\",sha256=A,1\r\n";
        assert_eq!(digest(wheel), digest(installed));
        assert_ne!(digest(wheel), digest(&wheel.replace("=A", "=X")));
        assert_ne!(digest(wheel), digest(&wheel.replace("=B", "=X")));
        assert_eq!(digest(&wheel.replace("sha256=A", "")), None);
    }
}
