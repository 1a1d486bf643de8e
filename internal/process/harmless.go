package process

import (
	"slices"
	"strings"
	"unicode"
)

// The lists in this file say what is left unmasked. Whatever they do not cover is masked.
var (
	// secretWords mark a secret, in a variable's name or in its value.
	secretWords = strings.Fields(`
		apikey auth bearer cookie cred credential credentials creds dsn jwt key keys otp pass passcode passphrase
		passwd password pat pin private pw salt secret secrets signature sk tok token webhook`)

	// commonValues are harmless in any variable that is not named as a secret.
	commonValues = strings.Fields(`
		true false none null auto always never enabled disabled default test testing development production staging
		local trace debug info warn warning error quiet verbose json text utf8 utf-8 noninteractive localhost
		127.0.0.1 0.0.0.0`)

	// settingWords end the names of variables that hold a setting.
	settingWords = strings.Fields(`
		arch backend color colorterm columns concurrency count debug dir directory editor encoding endpoint env
		environment file flags folder format gid goarch goflags goos gopath home host hostname interval jobs lang
		language level limit lines locale logname mode model ms mplbackend optimize options opts pager path platform
		port prefix procs proxy pwd pythonhashseed pythonioencoding pythonpath pythonwarnings region retries root
		seconds shell size stage temperature term threads timeout timezone tmpdir tokens ttl tz uid url user version
		visual workdir workers`)

	// standardFolders begin the paths that are harmless in any variable that is not named as a secret.
	standardFolders = strings.Fields(`app bin data dev etc home lib mnt opt root run sbin srv tmp usr var workspace`)
)

// harmless reports whether a variable is plainly a setting, such as NODE_ENV=test or
// PORT=3000. Its name and its value must agree on that.
func harmless(name, value string) bool {
	switch {
	case namesSecret(name):
		return false
	case slices.Contains(commonValues, strings.ToLower(value)), isStandardPath(value):
		return true
	case !namesSetting(name):
		return false
	case isNumber(value):
		return len(value) <= 9 && !slices.ContainsFunc(wordsOf(name), isSecretWord)
	case strings.Contains(value, "://"):
		return isBareURL(value)
	}
	return plain(value) && !slices.ContainsFunc(wordsOf(name), isSecretWord)
}

// namesSecret goes by the last word, since KEY_FILE and AUTH_ENABLED hold no key. It also
// knows the names that are written as one word, such as PGPASSWORD and authToken.
func namesSecret(name string) bool {
	words := wordsOf(name)
	if len(words) == 0 {
		return false
	}
	last := words[len(words)-1]
	endsWith := func(ending string) bool { return strings.HasSuffix(last, ending) }
	return isSecretWord(last) ||
		last == "pwd" && len(words) > 1 ||
		slices.ContainsFunc([]string{"password", "secret", "token", "key"}, endsWith)
}

func namesSetting(name string) bool {
	words := wordsOf(name)
	return len(words) > 0 && (words[0] == "lc" || slices.Contains(settingWords, words[len(words)-1]))
}

func isSecretWord(word string) bool { return slices.Contains(secretWords, word) }

// wordsOf returns the runs of letters and digits, in lower case.
func wordsOf(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !isAlphanumeric(r) })
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

func isNumber(text string) bool { return strings.Trim(text, "0123456789") == "" }

func isStandardPath(value string) bool {
	rest, absolute := strings.CutPrefix(value, "/")
	top, _, _ := strings.Cut(strings.ReplaceAll(rest, ":", "/"), "/")
	return absolute && slices.Contains(standardFolders, top) && plain(value)
}

// isBareURL accepts a server's address, but no path long enough to be what admits the caller.
func isBareURL(value string) bool {
	_, rest, _ := strings.Cut(value, "://")
	_, path, _ := strings.Cut(rest, "/")
	return len(path) < minPart && plain(value)
}

// plain reports whether text is made of words and short numbers, as a person would write it.
func plain(text string) bool {
	words := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" ,./:=_-", r) })
	return !slices.ContainsFunc(words, func(word string) bool { return !plainWord(word) })
}

func plainWord(word string) bool {
	if strings.ContainsFunc(word, func(r rune) bool { return !isAlphanumeric(r) }) || isSecretWord(strings.ToLower(word)) {
		return false
	}
	if isNumber(word) {
		isDate := len(word) == len("20060102") && strings.HasPrefix(word, "20")
		return len(word) <= 5 || isDate
	}
	// A word may have a version before or after it, as 256color and python311 do.
	letters := strings.TrimFunc(word, unicode.IsDigit)
	if len(word)-len(letters) > 3 || len(letters) > 15 || strings.ContainsFunc(letters, unicode.IsDigit) {
		return false
	}
	return letters[1:] == strings.ToLower(letters[1:]) || letters == strings.ToUpper(letters) && len(letters) <= 8
}
