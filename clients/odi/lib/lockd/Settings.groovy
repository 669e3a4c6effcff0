package lockd

/** lockd.conf: `key = value` lines for the site, then a [section] for each plan that differs. */
class Settings {
    private static final List<String> OF_BOTH = ['wait', 'ttl', 'on_expiry', 'timezone', 'observe']
    private static final List<String> OF_PLAN = ['name', 'write', 'read', 'once_per', 'once_variable'] + OF_BOTH
    private static final List<String> OF_SITE = ['url', 'api_key_file', 'ca_file', 'insecure_no_tls',
        'retry_seconds', 'observe_timeout_seconds', 'prefix', 'scope', 'first_attempt'] + OF_BOTH
    private static final List<String> NAMES = ['write', 'read', 'name', 'prefix', 'scope', 'once_variable']

    private final File file
    private final Map<String, Line> site = [:]
    private final Map<String, Map<String, Line>> plans = new TreeMap(String.CASE_INSENSITIVE_ORDER)
    private final Map<String, Line> headings = new TreeMap(String.CASE_INSENSITIVE_ORDER)

    Settings(File file) {
        this.file = file
        Map<String, Line> section = site
        read(file).readLines().eachWithIndex { String typed, int index ->
            Line line = new Line(file, index + 1, typed)
            if (line.section() != null) {
                String plan = withoutPrefix(line.section())
                headings.put(plan, line)
                if (!plans.containsKey(plan)) {
                    plans[plan] = [:]
                }
                section = plans[plan]
            } else if (line.text) {
                put(section, line)
            }
        }
    }

    /** Null if it is unset or empty. */
    String value(String key, String plan = null) {
        line(key, plan)?.value() ?: null
    }

    List<String> list(String key, String plan = null) {
        line(key, plan)?.values() ?: []
    }

    int number(String key, int unlessSet) {
        String typed = value(key) ?: unlessSet.toString()
        if (!(typed ==~ /\d{1,6}/)) {
            site[key].refuse("must give $key a whole number, not '$typed'")
        }
        typed.toInteger()
    }

    boolean flag(String key, String plan = null) {
        String typed = value(key, plan) ?: 'false'
        if (!(typed ==~ /(?i)true|false/)) {
            line(key, plan).refuse("must set $key to true or false, not '$typed'")
        }
        typed.equalsIgnoreCase('true')
    }

    /** The text of the file that a setting names, which may be relative to lockd.conf. */
    String contents(String key) {
        value(key) ? read(file.toPath().resolveSibling(value(key)).toFile()) : null
    }

    /**
     * Checks whether a plan that has no section was meant to have one. `listPlans` gives the repository's
     * plans, or null if they cannot be read.
     *
     * Throws if a section names no plan, but has this plan's name under another prefix or with other punctuation.
     * Any other section that names no plan only gets a warning, which is returned. If that were an error,
     * deleting one plan would stop all the rest.
     */
    String checkSections(String plan, Closure<List<String>> listPlans) {
        if (!plans || plans.containsKey(withoutPrefix(plan))) {
            return null
        }
        List<String> known = listPlans()?.collect { withoutPrefix(it) }
        List<String> strays = headings.keySet().findAll { heading -> !known?.any { it.equalsIgnoreCase(heading) } }.toList()
        List<String> ownNames = [bareName(plan), bareName((value('prefix') ?: '') + plan)]
        for (String stray : strays) {
            if (bareName(stray) in ownNames) {
                headings[stray].refuse("has [$stray], but this plan is $plan. " +
                    "Correct that line or, if it is for another plan, add an empty section [$plan]")
            }
        }
        if (known == null || !strays) {
            return null
        }
        headings[strays[0]].describe("has [${strays[0]}], but this repository has no load plan of that name. " +
            'No plan gets its settings, so correct the name or delete the section')
    }

    private Line line(String key, String plan) {
        Line found = (plan ? plans[withoutPrefix(plan)]?.get(key) : null) ?: site[key]
        // A name is checked only when it is used, so that a bad one in one plan's section does not stop other plans.
        if (key in NAMES) {
            found?.requireNames(key in ['write', 'read'])
        }
        found
    }

    // A section may be headed with the lock's name, which is the one that `lockctl status` shows.
    private String withoutPrefix(String plan) {
        String prefix = value('prefix') ?: ''
        boolean isFolder = prefix.endsWith('/')
        isFolder && plan.regionMatches(true, 0, prefix, 0, prefix.length()) ? plan.substring(prefix.length()) : plan
    }

    // A mistyped or repeated `write` must not leave a table unlocked in silence.
    private void put(Map<String, Line> section, Line line) {
        List<String> known = section.is(site) ? OF_SITE : OF_PLAN
        String key = line.key()
        if (!(key in known)) {
            String hint = ''
            if (key in OF_PLAN) {
                hint = ". $key goes under a [PLAN_NAME]"
            } else if (key in OF_SITE) {
                hint = ". $key goes above the first section"
            }
            line.refuse("must be KEY = VALUE. The keys here are: ${known.join(', ')}$hint")
        }
        if (section.put(key, line) != null) {
            line.refuse("sets $key a second time. Keep one of the two lines")
        }
        if (section.once_per?.value() && section.once_variable?.value()) {
            line.refuse('gives its plan both once_per and once_variable. Keep one of them')
        }
    }

    /** The letters and digits after the last slash, in lower case. */
    private static String bareName(String name) {
        name.replaceAll('.*/', '').replaceAll(/[^\p{L}\p{N}]/, '').toLowerCase(Locale.ROOT)
    }

    private static String read(File file) {
        try {
            // This goes by the byte order mark, with which Notepad and PowerShell start a file.
            CharsetToolkit decoder = new CharsetToolkit(file)
            decoder.defaultCharset = java.nio.charset.StandardCharsets.UTF_8
            decoder.reader.text
        } catch (IOException error) {
            throw new LockdException("cannot read $error.message")
        }
    }
}
