package resource

import (
	"errors"
	"time"
)

// ParseSeconds reads a time that is more than 0, such as 2h. A bare number is seconds.
func ParseSeconds(value string) (float64, error) {
	limit, err := time.ParseDuration(value)
	if err != nil {
		limit, err = time.ParseDuration(value + "s")
	}
	if err != nil || limit <= 0 {
		return 0, errors.New("it must be a time such as 90s or 2h")
	}
	return limit.Seconds(), nil
}
