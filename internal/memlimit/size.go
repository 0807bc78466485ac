package memlimit

import "reflect"

// mapEntry is the approximate overhead of a map entry, in bytes.
const mapEntry = 16

// SizeOf estimates the bytes that a decoded value refers to through its exported fields. It uses
// reflection, so that a field which is added later is counted too. The value must have no cycle.
func SizeOf[T any](value T) int { return referencedBytes(reflect.ValueOf(value)) }

func referencedBytes(v reflect.Value) int {
	size := 0
	switch v.Kind() {
	case reflect.String:
		size = v.Len()
	case reflect.Pointer, reflect.Interface:
		if !v.IsNil() {
			size = sizeOfType(v.Elem().Type()) + referencedBytes(v.Elem())
		}
	case reflect.Slice:
		size = v.Len() * sizeOfType(v.Type().Elem())
		if v.Type().Elem().Kind() != reflect.Uint8 {
			for i := range v.Len() {
				size += referencedBytes(v.Index(i))
			}
		}
	case reflect.Map:
		size = v.Len() * (sizeOfType(v.Type().Key()) + sizeOfType(v.Type().Elem()) + mapEntry)
		for entry := v.MapRange(); entry.Next(); {
			size += referencedBytes(entry.Key()) + referencedBytes(entry.Value())
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if field := v.Field(i); field.CanInterface() {
				size += referencedBytes(field)
			}
		}
	default:
	}
	return size
}

func sizeOfType(t reflect.Type) int { return int(t.Size()) }
