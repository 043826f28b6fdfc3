# shellcheck shell=bash
# Downloads into $CACHE/NAME, once, however many scripts ask at the same time.

# fetch_once NAME COMMAND...: runs `COMMAND... $CACHE/NAME` to fill that folder, unless the same command already did.
fetch_once() {
  local name=$1 dir=$CACHE/$1
  shift
  mkdir -p "$CACHE"
  (
    flock 9
    [[ -d $dir && -f $dir.done && $(<"$dir.done") == "$*" ]] && exit
    say "Fetching $name"
    rm -rf "$dir" "$dir.done"
    # A job, because bash ignores `set -e` in anything that is the condition of an `if`.
    ("$@" "$dir") >"$dir.log" 2>&1 9>&- &
    if ! wait $!; then
      tail -n 30 "$dir.log" >&2
      die "could not fetch $name; the whole log is $dir.log"
    fi
    printf '%s' "$*" >"$dir.done"
  ) 9>"$dir.lock"
}

# fetch_jars NAME GROUP:ARTIFACT:VERSION...: the jars and all they need at run time, as $CACHE/NAME/*.jar.
fetch_jars() {
  need_maven
  fetch_once "$1" download_jars "${*:2}"
}

download_jars() {
  local dir=$2 coordinate group artifact version
  mkdir -p "$dir"
  {
    echo '<project><modelVersion>4.0.0</modelVersion>'
    echo '<groupId>local</groupId><artifactId>jars</artifactId><version>1</version><dependencies>'
    for coordinate in $1; do
      IFS=: read -r group artifact version <<<"$coordinate"
      echo "<dependency><groupId>$group</groupId><artifactId>$artifact</artifactId><version>$version</version></dependency>"
    done
    echo '</dependencies></project>'
  } >"$dir/pom.xml"
  local copy=(mvn -B -q -U -f "$dir/pom.xml" org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies
    -DincludeScope=runtime -DoutputDirectory="$dir")
  export MAVEN_OPTS=${MAVEN_OPTS:-${JVM_FLAGS[*]}}
  # Two Mavens that fetch one file at once can trip over each other.
  "${copy[@]}" || "${copy[@]}"
}

# fetch_python NAME REQUIREMENT...: a virtual environment, with programs in $CACHE/NAME/bin.
fetch_python() {
  need_python
  fetch_once "$1" download_python "${*:2}"
}

download_python() {
  local requirements
  read -ra requirements <<<"$1"
  python3 -m venv "$2"
  "$2/bin/pip" install --quiet --no-cache-dir --no-compile --disable-pip-version-check "${requirements[@]}"
}

# fetch_conda NAME PACKAGE...: programs from conda-forge, in $CACHE/NAME/bin.
fetch_conda() { fetch_once "$1" download_conda "${*:2}"; }

download_conda() {
  local packages client
  read -ra packages <<<"$1"
  client=$(command -v micromamba || command -v mamba || command -v conda) ||
    die "$1 comes from conda-forge. Install micromamba, mamba or conda, then run this again"
  "$client" create --yes --quiet --prefix "$2" --override-channels --channel conda-forge "${packages[@]}"
}

# fetch_debs NAME PACKAGE...: unpacks just these Debian packages under $CACHE/NAME. For servers, which an install would start.
fetch_debs() { fetch_once "$1" download_debs "${*:2}"; }

download_debs() {
  local packages deb
  read -ra packages <<<"$1"
  has apt-get || die "$1 comes from Debian's or Ubuntu's packages, and this machine has no apt-get"
  # Package lists of its own need no root, and are never stale.
  local apt=(apt-get -qq -o "Dir::State::Lists=$2/apt/lists" -o "Dir::Cache=$2/apt" -o Debug::NoLocking=true)
  mkdir -p "$2/apt/lists/partial"
  cd "$2/apt" || exit
  "${apt[@]}" update || true
  "${apt[@]}" download "${packages[@]}"
  for deb in ./*.deb; do dpkg-deb --extract "$deb" "$2"; done
  rm -rf "$2/apt"
}
