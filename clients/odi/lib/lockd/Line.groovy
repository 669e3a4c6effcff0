package lockd

import java.util.regex.Matcher

/** A line of lockd.conf. What could be read two ways is refused, since a wrong name locks nothing. */
class Line {
    private static final String QUOTED = /"[^"]*"|'[^']*'/
    private static final String NAME_CHARACTER = '[\\p{L}\\p{M}\\p{N}_$./:@+-]'
    private static final String SPACES_BETWEEN_WORDS = '(?<=[\\p{L}\\p{N}]) +(?=[\\p{L}\\p{N}])'

    /** Without its comment. */
    final String text
    private final String place
    private final boolean hasComment

    Line(File file, int number, String typed) {
        place = "line $number of $file"
        // Text pasted from a web page has unusual spaces, and a file joined from several has byte-order marks inside.
        String plain = typed.replace('\uFEFF', '').replaceAll('\\h', ' ').trim()
        text = plain.startsWith(';') ? '' : beforeComment(plain)
        hasComment = text != plain
        if (text.find('[\\p{Cc}\\p{Cf}\\uFFFD]')) {
            refuse('has a character that cannot be seen or read. Retype it, and save the file as UTF-8')
        }
    }

    void refuse(String complaint) {
        throw new LockdException("$place $complaint")
    }

    String describe(String remark) {
        "$place $remark"
    }

    /** The name in a [section] line, or null for any other. */
    String section() {
        text ==~ /\[.*\]/ ? unquoted(text.substring(1, text.length() - 1).trim()) : null
    }

    /** Null unless this is KEY = VALUE. */
    String key() {
        text.contains('=') ? text.split('=', 2)[0].trim().toLowerCase(Locale.ROOT) : null
    }

    String value() {
        unquoted(typedValue())
    }

    List<String> values() {
        items().collect { unquoted(it) }
    }

    /** A name may have spaces between its words, but in a list those could as well be two names. */
    void requireNames(boolean isList) {
        if (!typedValue() && hasComment) {
            refuse('has only a comment for its value. Write the name itself, since ODI does not fill in a #VARIABLE here')
        }
        if (isList) {
            items().each { String item ->
                requireName(item, item, 'Names take commas between them, and a comment starts with a space and #')
            }
        } else if (typedValue()) {
            String joined = typedValue().replaceAll(SPACES_BETWEEN_WORDS, '')
            requireName(typedValue(), joined, 'A comment starts with a space and #')
        }
    }

    private void requireName(String typed, String characters, String advice) {
        if (!(typed ==~ QUOTED || characters ==~ NAME_CHARACTER + '+')) {
            refuse("has $typed for a name. If that is one name, put it in quotes. $advice")
        }
    }

    private String typedValue() {
        text.split('=', 2)[1].trim()
    }

    // This splits inside quotes too, so "a, b" is refused for its open quote, and never taken for one name.
    private List<String> items() {
        typedValue().tokenize(',')*.trim().findAll()
    }

    private String unquoted(String typed) {
        if (typed ==~ QUOTED) {
            return typed.substring(1, typed.length() - 1).trim()
        }
        if (typed.find(/^["'\u2018-\u201F]|["\u201C-\u201F]/)) {
            refuse('has a stray or curly quote. Use straight quotes, with one pair around each item of a list')
        }
        typed
    }

    private static String beforeComment(String plain) {
        // Quoted text is matched too, only so that a # inside it is passed over.
        Matcher found = plain =~ /(?<=[ =,\[])(?:$QUOTED)|(^#| #)/
        while (found.find()) {
            if (found.group(1)) {
                return plain.substring(0, found.start()).trim()
            }
        }
        plain
    }
}
