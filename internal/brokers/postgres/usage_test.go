package postgres

import "testing"

func TestASizeKeepsTwoDigits(t *testing.T) {
	for bytes, want := range map[int64]string{
		7_900_000: "8 MiB", 8_400_000: "8 MiB", 42 << 20: "42 MiB", 127 << 20: "130 MiB", 1 << 30: "1 GiB", 1300 << 20: "1.3 GiB", 512 << 30: "510 GiB", 3 << 40: "3 TiB",
	} {
		if got := roundedSize(bytes); got != want {
			t.Errorf("%d bytes: got %s, want %s", bytes, got, want)
		}
	}
}
