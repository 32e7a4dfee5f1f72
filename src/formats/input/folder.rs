//! The files under a path on this machine, named as an upload would name them.

use std::io;
use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

use crate::formats::layout;

#[derive(Debug)]
pub struct LocalFile {
    pub name: String,
    pub path: PathBuf,
}

/// Follows links, since `bazel-testlogs` is one. A link that leads nowhere is listed, so that it is reported.
pub fn files_at(root: &Path) -> io::Result<Vec<LocalFile>> {
    let is_folder = root.metadata()?.is_dir();
    let absolute = std::path::absolute(root)?;
    let segments = names(&absolute);
    // Nothing above the first folder that PyTorch or Bazel named leaves the machine.
    let from = segments
        .iter()
        .position(|name| layout::is_layout_name(name));
    let prefix =
        &segments[from.unwrap_or(segments.len() - usize::from(!is_folder).min(segments.len()))..];
    // The folder that was typed tells one job's `report.xml` from another's. In a Bazel tree it would join the label.
    let typed = if is_folder {
        root.file_name()
    } else {
        root.parent().and_then(Path::file_name)
    };
    let named =
        |name: String| match typed.filter(|_| from.is_none() && !layout::has_bazel_name(&name)) {
            Some(folder) => format!("{}/{name}", folder.to_string_lossy()),
            None => name,
        };
    if !is_folder {
        return Ok(vec![LocalFile {
            name: named(prefix.join("/")),
            path: root.to_owned(),
        }]);
    }
    let mut files = Vec::new();
    let walk = WalkDir::new(root)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter();
    for entry in walk.filter_entry(|entry| entry.file_name() != ".git") {
        let path = match entry {
            Ok(entry) if entry.file_type().is_file() => entry.into_path(),
            Ok(_) => continue,
            Err(error) if error.loop_ancestor().is_some() => continue,
            Err(error) => match error
                .path()
                .filter(|path| path.is_symlink() && !path.exists())
            {
                Some(dangling) => dangling.to_owned(),
                None => return Err(error.into()),
            },
        };
        let name = [prefix, &names(path.strip_prefix(root).unwrap_or(&path))]
            .concat()
            .join("/");
        files.push(LocalFile {
            name: named(name),
            path,
        });
    }
    Ok(files)
}

fn names(path: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => names.push(name.to_string_lossy().into_owned()),
            Component::ParentDir => drop(names.pop()),
            _ => {}
        }
    }
    names
}
