package lockd

/** lockd.conf: `key = value` lines for the site, then a [section] for each plan that differs. */
class Settings {
    private static final List<String> OF_PLAN = ['name', 'wait', 'ttl', 'on_expiry', 'write', 'read']
    private static final List<String> OF_SITE =
        ['url', 'api_key_file', 'ca_file', 'insecure_no_tls', 'retry_seconds', 'prefix', 'scope',
         'first_attempt', 'wait', 'ttl', 'on_expiry']

    private final File file
    private final Map<String, String> site = [:]
    private final Map<String, Map<String, String>> plans = new TreeMap(String.CASE_INSENSITIVE_ORDER)

    Settings(File file) {
        this.file = file
        Map<String, String> section = site
        read(file).readLines()*.trim().eachWithIndex { String line, int index ->
            if (line.startsWith('[') && line.endsWith(']')) {
                section = plans.get(line.substring(1, line.length() - 1).trim(), [:])
            } else if (line && !line.startsWith('#')) {
                put(section, line, index + 1)
            }
        }
    }

    /** Null if it is unset or empty. */
    String value(String key, String plan = null) {
        Map<String, String> own = plan ? plans[plan] : null
        (own?.containsKey(key) ? own[key] : site[key]) ?: null
    }

    List<String> list(String key, String plan = null) {
        (value(key, plan) ?: '').tokenize(',')*.trim().findAll()
    }

    int number(String key, int unlessSet) {
        String typed = value(key) ?: unlessSet.toString()
        if (!(typed ==~ /\d{1,6}/)) {
            throw new LockdException("$key in $file must be a whole number, not '$typed'")
        }
        typed.toInteger()
    }

    boolean flag(String key) {
        String typed = value(key) ?: 'false'
        if (!(typed ==~ /(?i)true|false/)) {
            throw new LockdException("$key in $file must be true or false, not '$typed'")
        }
        typed.equalsIgnoreCase('true')
    }

    /** The text of the file that a setting names, which may be relative to lockd.conf. */
    String contents(String key) {
        value(key) ? read(file.toPath().resolveSibling(value(key)).toFile()) : null
    }

    // A mistyped or repeated `write` must not leave a table unlocked in silence.
    private void put(Map<String, String> section, String line, int lineNumber) {
        List<String> known = section.is(site) ? OF_SITE : OF_PLAN
        List<String> parts = line.split('=', 2)*.trim()
        if (parts.size() < 2 || !(parts[0] in known)) {
            throw new LockdException(
                "line $lineNumber of $file must be KEY = VALUE. The keys here are: ${known.join(', ')}")
        }
        if (section.put(parts[0], parts[1]) != null) {
            throw new LockdException("line $lineNumber of $file sets ${parts[0]} a second time")
        }
    }

    private static String read(File file) {
        try {
            // Notepad starts a file with a byte order mark.
            file.getText('UTF-8').replace('\uFEFF', '')
        } catch (IOException error) {
            throw new LockdException("cannot read $error.message")
        }
    }
}
