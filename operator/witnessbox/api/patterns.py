"""The regular expressions of the CRDs, and what each asks for in plain words."""

OBJECT_NAME = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"
NAMESPACE = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"
DURATION = r"^([0-9]{1,9}(\.[0-9]{1,3})?(ms|s|m|h|d))+$"
QUANTITY = r"^[0-9]{1,15}(\.[0-9]{1,3})?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$"
WORDS = r"^[!-~]+( [!-~]+)*$"
IMAGE = r"^[A-Za-z0-9][-A-Za-z0-9._:/@+]*$"
KEY = r"^[-._A-Za-z0-9]+$"
VARIABLE = r"^[A-Za-z_][-.A-Za-z0-9_]*$"
# The characters that git allows in a ref. At the start, - would make it an option and + a forced refspec.
GIT_REF = r"^[^-+./\x00-\x20\x7f~^:?*\[\\][^\x00-\x20\x7f~^:?*\[\\]*$"
GIT_REF_OR_GLOB = r"^[^-+./\x00-\x20\x7f~^:?\[\\][^\x00-\x20\x7f~^:?\[\\]*$"
BRANCH = r"^[A-Za-z0-9_][-A-Za-z0-9_]*([./][-A-Za-z0-9_]+)*$"
ADDRESS = r"^([0-9.]+|[0-9a-f:]*:[0-9a-f:]*)$"
METHOD = r"^[A-Za-z][-A-Za-z_]*$"
HEADER = r"^[A-Za-z][-A-Za-z0-9_]*$"
DIGEST = r"^[0-9a-f]{64}$"
DATE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$"
TIME = r"^[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9:]{8}(\.[0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$"
PHASE = r"^[A-Z0-9]+$"
CRITERION = r"^[A-Z0-9]+(_[A-Z0-9]+)*$"

# Each completes "... must be", and ends with an example.
IN_WORDS = {
    OBJECT_NAME: "a name of lower-case letters, digits, hyphens and dots, such as my-data",
    NAMESPACE: "a name of lower-case letters, digits and hyphens, such as team-a",
    DURATION: "a duration such as 90s, 30m or 2d",
    QUANTITY: "an amount such as 512Mi, 1Gi or 0.5",
    WORDS: "ASCII words with one space between them, such as python3 -m pytest",
    IMAGE: "an image's name, such as example.org/team/app:1.2",
    KEY: "a key of letters, digits, hyphens, underscores and dots, such as token",
    VARIABLE: "a variable's name, which starts with a letter or an underscore, such as LOG_LEVEL",
    GIT_REF: "a branch, a tag or a commit, such as main",
    GIT_REF_OR_GLOB: "a branch or a full ref, with at most one *, such as release/*",
    BRANCH: "a branch's name, such as agent/fix-1",
    ADDRESS: "an IP address, such as 192.0.2.1",
    METHOD: "an HTTP method, such as GET",
    HEADER: "the name of an HTTP header, such as X-Api-Key",
    DIGEST: "64 lower-case hexadecimal digits, such as " + "0123456789abcdef" * 4,
    DATE: "a date such as 2030-01-31",
    TIME: "a time such as 2030-01-31T12:00:00Z",
    PHASE: "capital letters and digits, such as P3",
    CRITERION: "capital letters and digits, with underscores between words, such as UNIT_TESTS",
}
